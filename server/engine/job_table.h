/* The engine's async jobs by id, with a cap on the memory that they keep. */
#pragma once

#include "engine/job.h"

/* The first four need the engine's lock. This takes a reference, and counts the job's result from now on. */
bool job_table_add(struct job *job, struct error *err);

/* Starts the job's time to live. */
void job_table_note_finished(struct job *job, bool has_result);

/* Returns a borrowed job, or NULL with not_found, which is also the answer for a job that the caller may not see. */
struct job *job_table_find(struct engine *engine, const struct caller *caller, const char *id, struct error *err);

/* Removes a finished job, and hands over its reference. Release that without the lock: a result is slow to free. */
void job_table_remove(struct job *job);

/* Forgets the finished jobs that expire by that time. */
void job_table_expire(struct engine *engine, double until_ms);

static inline bool job_has_expired(const struct job *job, double now_ms)
{
    return job->kept.expires_ms && job->kept.expires_ms <= now_ms;
}
