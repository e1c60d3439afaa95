/* Admits requests, runs them on devices and keeps their results. Knows nothing of HTTP. Any thread. */
#pragma once

#include "engine/admission.h"
#include "engine/roster.h"

/* Call it before starting any thread, with signals blocked. Devices start in the background; jobs wait for them.
   With no OpenCL device it fails, and says what to install. */
struct engine *engine_create(const struct engine_settings *settings, struct error *err);

/* Refuses new jobs from now on and fails the unfinished ones, both with `unavailable`. Returns once none is left. */
void engine_drain(struct engine *engine);

/* Call this after callers have released every job and blob, and their errands have run. */
void engine_destroy(struct engine *engine);

/* Fails as the allocator does, or with `unsupported`. */
bool engine_add_region(struct engine *engine, const struct region_order *order, struct region_offer *offer,
                       struct error *err);

/* Admits, plans and queues a request. It takes over the request's graph even if it fails. Release the job. */
struct job *engine_submit(struct engine *engine, const struct submission *submission, struct error *err);

/* Starts the jobs on the list, and empties it. A thread that has several requests in hand submits them all first, and
   those that could share a batch are held on its list. Otherwise they would trickle to the device in many small
   batches, each of which costs a launch and several wake-ups. */
void engine_start_held(struct job **held);

/* Async jobs by id: the caller's own, or anyone's for the operator. Both fail with not_found. Release a found job. */
struct job *engine_find_job(struct engine *engine, const struct identity *who, const char *id, struct error *err);

/* Cancels an unfinished job, which can still be looked up afterwards, or forgets a finished one. */
bool engine_delete_job(struct engine *engine, const struct identity *who, const char *id, struct error *err);

/* Lists those async jobs and the unfinished synchronous ones, oldest first. Release each job and free the list, even
   after a failure. */
bool engine_list_jobs(struct engine *engine, const struct identity *who, struct job ***jobs, int *count,
                      struct error *err);

/* Whether a device has passed its self-test, and the engine is not draining. */
bool engine_is_ready(const struct engine *engine);
