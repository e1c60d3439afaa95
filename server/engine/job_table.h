/* Async jobs by id, with a cap on the memory that they keep. The engine's lock guards every call. */
#pragma once

#include "engine/job.h"

enum { JOB_BUCKET_COUNT = 4096 };

struct job_table {
    int64_t limit_bytes, used_bytes;
    double ttl_s;
    TAILQ_HEAD(, job) finished; /* all are kept equally long, so they expire in this order */
    LIST_HEAD(bucket, job) buckets[JOB_BUCKET_COUNT];
};

struct job_table *job_table_create(int64_t limit_bytes, double ttl_s, struct error *err);
void job_table_destroy(struct job_table *table); /* once every job has finished */

/* Takes a reference, and counts the job's result from now on. */
bool job_table_add(struct job_table *table, struct job *job, struct error *err);

/* Starts the job's time to live. */
void job_table_note_finished(struct job_table *table, struct job *job, bool has_result);

/* Returns a borrowed job, or NULL with not_found, which is also the answer for a job that the caller may not see. */
struct job *job_table_find(struct job_table *table, const struct caller *caller, const char *id, struct error *err);

/* Calls `visit` for each that has finished and not expired. */
void job_table_each_finished(struct job_table *table, void (*visit)(void *context, struct job *job), void *context);

/* These remove a finished job, and hand its reference to the caller. Release that without the lock, since a result can
   take long to free. The second returns NULL if no job has expired. */
void job_table_remove(struct job_table *table, struct job *job);
struct job *job_table_take_expired(struct job_table *table);
