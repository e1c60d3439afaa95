/* An accepted request, as its caller sees it. Reference-counted; any thread. */
#pragma once

#include "request/request.h"

enum job_state { JOB_QUEUED, JOB_RUNNING, JOB_DONE, JOB_FAILED, JOB_CANCELLED };

struct job;

/* Lives in the watcher's own memory. */
struct job_watcher {
    void (*finished)(void *context); /* once, on an engine thread, with no lock held; must be quick */
    void *context;
    struct job_watcher *next;
};

const char *job_id(const struct job *job);
const char *job_caller_name(const struct job *job);
bool job_is_async(const struct job *job);
double job_age_s(const struct job *job); /* since it was accepted */
enum job_state job_state(const struct job *job);
const char *job_state_name(enum job_state state); /* "queued" */

/* It has been placed on a device other than the host's own processor. */
bool job_leaves_cores_free(const struct job *job);

/* Unchanging once the job has finished: the outcome after done, the error after failed or cancelled. */
const struct outcome *job_outcome(const struct job *job);
const struct error *job_error(const struct job *job);

/* The room that was set aside for the reply's text, or NULL; the caller takes over the reference. After done. */
struct blob *job_take_reply_space(struct job *job);

/* False, with no call to come, if the job has already finished. */
bool job_watch(struct job *job, struct job_watcher *watcher);

/* False if it is too late: the watcher has been, or is about to be, called. */
bool job_unwatch(struct job *job, struct job_watcher *watcher);

/* Finishes the job as cancelled, unless it has finished or is storing its result. May call watchers. One whose
   device may be writing to `out` finishes when that has stopped. */
void job_cancel(struct job *job);

void job_release(struct job *job);
