/* An accepted request. Reference-counted. Outside engine/, its fields are only read. */
#pragma once

#include "engine/account.h"
#include "graph/stacking.h"

#include <sys/queue.h>

enum { BATCH_MAX_MEMBERS = 256 };

enum job_state { JOB_QUEUED, JOB_RUNNING, JOB_DONE, JOB_FAILED, JOB_CANCELLED };

/* Gives the most bytes that a text reply can need, which admission reserves. `result` has no blob. */
typedef int64_t reply_measure(const struct request *request, const struct view *result);

struct submission {
    const struct identity *identity;
    struct request *request;          /* lowered */
    double began_ms;                  /* when the request began to arrive */
    double receive_ms;                /* how long receiving and parsing took */
    reply_measure *reply_space_bytes; /* may be NULL */
    struct job **held;                /* a list for engine_start_held(), or NULL to start the job at once */
};

/* The watcher provides the memory for this. */
struct job_watcher {
    void (*finished)(void *context); /* once, on an engine thread, with no lock held; must be quick */
    void *context;
    LIST_ENTRY(job_watcher) link;
};

/* What is done with an admitted job next. Only a batch has STAGE_GATHER, and it begins there. */
enum stage { STAGE_QUEUE, STAGE_GATHER, STAGE_PREPARE, STAGE_RUN, STAGE_CHECK, STAGE_STORE, STAGE_REPLY };

/* One thread at a time, the job's holder, moves it through the stages. Only it touches the fields after deadline_ms. */
struct job {
    struct engine *engine;
    struct account account; /* with a reference to its caller */
    atomic_int references;
    _Atomic enum job_state state;
    atomic_bool is_stopped; /* it was cancelled or timed out, and its holder is to end it */
    struct device *_Atomic device;
    bool is_async;
    bool writes_out; /* the device writes the caller's `out`, so a running job cannot finish before the device stops */
    bool may_stream; /* as in struct planning */
    enum job_state ends_as;
    bool is_committed;                 /* it is storing its result, so it can no longer be stopped */
    LIST_HEAD(, job_watcher) watchers; /* until it finishes */
    LIST_ENTRY(job) unfinished;
    struct job *next_parked;
    struct job_table_entry {
        LIST_ENTRY(job) in_bucket;
        TAILQ_ENTRY(job) by_expiry;
        int64_t charged_bytes;
        double expires_ms; /* zero until it finishes */
    } kept;
    struct claim *claims; /* on the names that an async job is to store */
    struct error error;   /* of a failed or cancelled job; it does not change once that has finished */
    struct blob *_Atomic reply_space;
    double began_ms, accepted_ms, timeout_ms, deadline_ms;

    enum stage stage;
    struct error failure;   /* ERROR_NONE until a stage fails */
    struct outcome outcome; /* anyone may read it once the state is done, and its id from the start */
    struct request request;
    reply_measure *reply_space_bytes;
    int64_t held_bytes; /* host memory on any device: operands, results, reply text and verify's workspace */
    struct blob *verify_workspace;
    unsigned avoided_devices; /* 1 << id */
    struct solution *solution;
    struct task task;
    struct payer payer;
    int64_t reserved_bytes; /* for the solution itself */
    bool has_faulted;
    struct errand errand;

    struct stacking *stacking;           /* NULL unless it may join a batch */
    struct batch_queue *batch_queue;     /* the queue that it waits in or, while it runs, that waits for it */
    struct job *members, *next_in_batch; /* a batch's jobs, in a list */
    double batch_position;               /* its position in that queue: rows over its caller's weight */
    struct payer member_payers[];        /* a batch's */
};

const char *job_state_name(enum job_state state); /* "queued" */

/* Whether the job has been placed on a device other than the host's own processor. */
bool job_leaves_cores_free(const struct job *job);

/* Takes the room that was reserved for a done job's text reply, or NULL. The caller gets the reference. */
struct blob *job_take_reply_space(struct job *job);

void job_release(struct job *job);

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

/* The first frees the solution and its memory. The second frees the graph's values too, and the third the reply. */
void job_release_plan(struct job *job);
void job_release_work(struct job *job);
void job_release_result(struct job *job);
