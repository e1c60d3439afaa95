/* The engine and its jobs as the files of engine/ see them. */
#pragma once

#include <pthread.h>

#include "device/device.h"
#include "engine/engine.h"
#include "graph/stacking.h"

enum { BATCH_MAX_MEMBERS = 256 };

struct engine {
    struct engine_settings settings;
    struct callers *callers;
    struct pool *workers;
    struct memory *memory;
    struct store *store;
    struct regions *regions; /* NULL without shared memory */
    struct housekeeper *housekeeper;
    struct device *devices[DEVICE_MAX_COUNT];
    int device_count;
    int64_t swept_generations[DEVICE_MAX_COUNT]; /* the housekeeper's: of each context, when it last dropped old pins */
    struct histogram phases[PHASE_COUNT];
    atomic_int_fast64_t queued, running, jobs_done, jobs_failed, jobs_batched;
    atomic_bool draining;

    pthread_mutex_t batch_lock;
    struct batch_queue *batch_queues;

    pthread_mutex_t lock; /* guards what follows, and each job's state and watchers */
    pthread_cond_t went_idle;
    struct job *unfinished;
    struct job *parked;       /* async jobs that wait for memory for a new plan */
    int64_t jobs_in_pipeline; /* a cancelled job stays there until its device or worker lets go of it */
    struct job_table *async_jobs;
};

/* What the job's holder does with it next. Only a batch has STAGE_GATHER, and it begins there. */
enum stage { STAGE_ADMIT, STAGE_QUEUE, STAGE_GATHER, STAGE_PREPARE, STAGE_RUN, STAGE_CHECK, STAGE_STORE, STAGE_REPLY };

/* One thread at a time holds a job in the pipeline, and only that one touches the fields below `deadline_ms`. */
struct job {
    struct engine *engine;
    struct account account; /* with a reference to its caller */
    atomic_int references;
    _Atomic enum job_state state;
    atomic_bool is_stopped; /* it was cancelled or timed out, and its holder is to end it */
    struct device *_Atomic device;
    bool is_async, is_accepted;
    bool writes_out; /* its device does, so once it runs it finishes only when that has let go of it */
    bool may_stream; /* as in struct planning */
    enum job_state stopped_as;
    bool is_committed; /* it is storing its result, so it can no longer be stopped */
    struct job_watcher *watchers;
    struct job *next_unfinished, **unfinished_link, *next_parked;
    struct job_table_entry {
        struct job *next_in_bucket;
        int64_t charged_bytes;
        double expires_ms; /* zero until it finishes */
    } kept;
    struct name_claim {
        char name[MATRIX_NAME_MAX + 1];
        int64_t size_bytes;
    } * claims; /* an async job's, on the store */
    int claim_count;
    struct error error;
    struct blob *_Atomic reply_space;
    double began_ms, accepted_ms, timeout_ms, deadline_ms;

    enum stage stage;
    struct error failure;   /* ERROR_NONE until a stage fails */
    struct outcome outcome; /* everyone's to read once the state is done; its id from the start */
    struct request request;
    reply_measure *reply_space_bytes;
    int64_t held_bytes; /* of the memory budget, whatever the device: operands, results, reply text and verify's */
    struct blob *verify_workspace;
    unsigned avoided_devices; /* 1 << id */
    struct solution *solution;
    struct task task;
    struct payer payer;
    int64_t reserved_bytes; /* for the solution itself */
    bool has_started, has_faulted;
    struct errand errand;

    struct stacking *stacking;           /* NULL unless it may join a batch */
    struct batch_queue *batch_queue;     /* that it waits in; or, while it runs, that waits for it */
    struct job **held;                   /* as in struct submission, until it is started */
    struct job *members, *next_in_batch; /* a batch's jobs, in a list */
    double batch_turn;                   /* its place in that queue, in rows by weight */
    struct payer member_payers[];        /* a batch's */
};

/* Takes over the request's graph. The one reference is the caller's. */
struct job *job_create(struct engine *engine, const struct submission *submission, struct error *err);
struct job *job_retain(struct job *job);

static inline struct caller *job_caller(const struct job *job)
{
    return job->account.identity.caller;
}

static inline bool job_is_visible_to(const struct job *job, const struct caller *caller)
{
    return caller->is_operator || caller == job_caller(job);
}

static inline bool job_is_finished(const struct job *job)
{
    return job->state >= JOB_DONE;
}

/* Frees the solution and what was allocated for it; then also the graph's values; then also the reply. */
void job_release_plan(struct job *job);
void job_release_work(struct job *job);
void job_release_result(struct job *job);
