/* Admits requests, runs them on devices and keeps their results. Knows nothing of HTTP. Any thread. */
#pragma once

#include "base/histogram.h"
#include "device/device.h"
#include "engine/job.h"
#include "memory/regions.h"
#include "store/store.h"

/* The strings must outlive the engine. */
struct engine_settings {
    const char *devices;     /* a comma-separated list of ids, "gpu" and "cpu"; NULL for all */
    const char *cache_dir;   /* NULL for no program cache on disk */
    const char *data_dir;    /* NULL to store matrices in memory only */
    const char *tuning_file; /* a table that overrides the built-in ones; NULL, or absent, for none */
    int64_t max_result_bytes, memory_bytes, store_memory_bytes;
    int64_t job_memory_bytes;    /* the cap on results kept for async jobs */
    int64_t device_memory_bytes; /* the most to use of a device's own memory; zero for nearly all */
    int64_t queue_depth;
    bool has_shared_memory;
    double max_flops; /* zero for what the device is expected to do within the timeout */
    double timeout_ms, job_ttl_s;
    bool warm_up;
    double spin_ms;    /* see base/spin.h */
    double watchdog_s; /* a slice that runs this long ends the process */
};

/* The bytes of text that a reply can need, to be set aside at admission. `result` has no blob. */
typedef int64_t reply_measure(const struct request *request, const struct view *result);

struct submission {
    const struct identity *identity;
    struct request *request;          /* lowered */
    double began_ms;                  /* when the request began to arrive */
    double receive_ms;                /* how long receiving and parsing took */
    reply_measure *reply_space_bytes; /* may be NULL */
    struct job **held;                /* a list for engine_start_held(), or NULL to start the job at once */
};

struct engine_report {
    bool ready; /* a device has passed its self-test, and the engine is not draining */
    int64_t queued, running, jobs_done, jobs_failed;
    int64_t jobs_batched; /* those that shared a launch with others */
    int64_t memory_bytes, pooled_bytes, store_bytes, kept_result_bytes, regions;
    int64_t programs_compiled, programs_loaded;
    const struct histogram *phases; /* by enum phase, over jobs that are done */
};

struct engine;

/* Call it before starting any thread, with signals blocked. Devices start in the background; jobs wait for them.
   With no OpenCL device it fails, and says what to install. */
struct engine *engine_create(const struct engine_settings *settings, struct error *err);

/* Refuses new jobs with `unavailable` from now on, and returns once the accepted ones have finished. Those that are
   still unfinished after timeout_s fail with `unavailable`. */
void engine_drain(struct engine *engine, double timeout_s);

/* After callers have released every job and blob, and their tasks have run. */
void engine_destroy(struct engine *engine);

/* A caller's way to the engine's memory, and to the names of matrices and regions. It borrows the caller. */
struct account {
    struct allocator allocator; /* first, so that an allocator is its account */
    struct engine *engine;
    struct identity identity; /* with no caller for a batch, whose memory counts against nobody */
};

struct account engine_account(struct engine *engine, struct identity identity);

/* Counts bytes that live outside the allocator's blobs against the same budget, and fails as it does. */
bool account_reserve(const struct account *account, int64_t size_bytes, struct error *err);
void account_unreserve(const struct account *account, int64_t size_bytes);

/* The most that it could ever hold at once, and the name of that limit. */
int64_t account_limit_bytes(const struct account *account);
const char *account_limit_name(const struct account *account);

/* Stored matrices and regions. It borrows the account. */
struct matrix_source account_matrices(struct account *account);

struct callers *engine_callers(struct engine *engine);
struct store *engine_store(struct engine *engine);
struct pool *engine_workers(struct engine *engine);

/* Fails as the allocator does, or with `unsupported`. */
bool engine_add_region(struct engine *engine, const struct region_order *order, struct region_offer *offer,
                       struct error *err);

/* Fails with `overloaded` or `unavailable` if a job would be refused now: a check before a body is read. */
bool engine_has_room(struct engine *engine, const struct caller *caller, struct error *err);

/* Whether engine_submit() is quick enough for a network thread. It is not when it must convert or plan much. */
bool engine_submit_is_quick(const struct request *request);

/* Checks, plans and queues. Takes over the request's graph either way. Release the job. */
struct job *engine_submit(struct engine *engine, const struct submission *submission, struct error *err);

/* Starts the jobs on the list, and empties it. A thread that has several requests in hand submits them all first, and
   those that could share a batch are held on its list. Otherwise they would trickle to the device in many small
   batches, each of which costs a launch and several wake-ups. */
void engine_start_held(struct job **held);

/* Async jobs by id: the caller's own, or anyone's for the operator. Both fail with not_found. Release the job that is
 * found. */
struct job *engine_find_job(struct engine *engine, const struct identity *who, const char *id, struct error *err);

/* Cancels an unfinished job, which can still be looked up; forgets a finished one. */
bool engine_delete_job(struct engine *engine, const struct identity *who, const char *id, struct error *err);

/* Those same jobs and the unfinished synchronous ones, oldest first. Release each, and free the list, even after a
 * failure. */
bool engine_list_jobs(struct engine *engine, const struct identity *who, struct job ***jobs, int *count,
                      struct error *err);

void engine_report(struct engine *engine, struct engine_report *report);
int engine_device_count(const struct engine *engine);
void engine_report_device(struct engine *engine, int index, struct device_report *report);
