#include "engine/job_table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

struct job_table *job_table_create(int64_t limit_bytes, double ttl_s, struct error *err)
{
    struct job_table *table = allocate_zeroed(sizeof *table, err);
    if (!table)
        return NULL;
    table->limit_bytes = limit_bytes;
    table->ttl_s = ttl_s;
    TAILQ_INIT(&table->finished);
    return table;
}

void job_table_destroy(struct job_table *table)
{
    for (struct job *job; table && (job = TAILQ_FIRST(&table->finished)); job_release(job))
        job_table_remove(table, job);
    free(table);
}

/* Ids are random, so their first digits are already a hash. */
static struct bucket *bucket_of(struct job_table *table, const char *id)
{
    char digits[4] = "";
    memcpy(digits, id, strnlen(id, 3));
    return &table->buckets[strtoul(digits, NULL, 16) % JOB_BUCKET_COUNT];
}

static void charge(struct job_table *table, struct job *job, int64_t size_bytes)
{
    table->used_bytes += size_bytes - job->kept.charged_bytes;
    job_caller(job)->kept_result_bytes += size_bytes - job->kept.charged_bytes;
    job->kept.charged_bytes = size_bytes;
}

static int64_t blob_bytes(const struct blob *blob)
{
    return blob ? (int64_t)blob->size_bytes : 0;
}

bool job_table_add(struct job_table *table, struct job *job, struct error *err)
{
    int64_t size_bytes =
        (int64_t)sizeof *job + blob_bytes(job->outcome.result.blob) + blob_bytes(job->outcome.indices.blob);
    if (size_bytes > table->limit_bytes)
        return error_set(err, ERROR_TOO_LARGE, "an async job would keep %" PRId64 " bytes but job_memory is %" PRId64,
                         size_bytes, table->limit_bytes);
    if (!has_fair_room(job_caller(job)->kept_result_bytes, size_bytes, table->used_bytes, table->limit_bytes,
                       table->limit_bytes / 2))
        return error_set(err, ERROR_OVERLOADED,
                         "async jobs keep %" PRId64 " bytes, this one needs %" PRId64 " and job_memory is %" PRId64
                         "; DELETE the jobs whose results you have",
                         table->used_bytes, size_bytes, table->limit_bytes);
    struct bucket *bucket = bucket_of(table, job->outcome.id);
    LIST_INSERT_HEAD(bucket, job, kept.in_bucket);
    charge(table, job_retain(job), size_bytes);
    return true;
}

void job_table_note_finished(struct job_table *table, struct job *job, bool has_result)
{
    if (!has_result)
        charge(table, job, sizeof *job);
    job->kept.expires_ms = clock_now_ms() + 1e3 * table->ttl_s;
    TAILQ_INSERT_TAIL(&table->finished, job, kept.by_expiry);
}

static bool has_expired(const struct job *job)
{
    return job->kept.expires_ms && job->kept.expires_ms <= clock_now_ms();
}

void job_table_each_finished(struct job_table *table, void (*visit)(void *context, struct job *job), void *context)
{
    for (struct job *job = TAILQ_FIRST(&table->finished); job; job = TAILQ_NEXT(job, kept.by_expiry))
        if (!has_expired(job))
            visit(context, job);
}

struct job *job_table_find(struct job_table *table, const struct caller *caller, const char *id, struct error *err)
{
    for (struct job *job = LIST_FIRST(bucket_of(table, id)); job; job = LIST_NEXT(job, kept.in_bucket))
        if (strcmp(job->outcome.id, id) == 0 && job_is_visible_to(job, caller) && !has_expired(job))
            return job;
    error_format(err, ERROR_NOT_FOUND, "there is no job '%.64s'; a finished one is kept for job_ttl_s=%g", id,
                 table->ttl_s);
    return NULL;
}

void job_table_remove(struct job_table *table, struct job *job)
{
    LIST_REMOVE(job, kept.in_bucket);
    TAILQ_REMOVE(&table->finished, job, kept.by_expiry);
    charge(table, job, 0);
}

struct job *job_table_take_expired(struct job_table *table)
{
    struct job *oldest = TAILQ_FIRST(&table->finished);
    if (!oldest || !has_expired(oldest))
        return NULL;
    job_table_remove(table, oldest);
    return oldest;
}
