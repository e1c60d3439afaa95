/* The jobs that have been accepted: their states, their watchers, and their claims on names. Any thread. */
#pragma once

#include "engine/job.h"

/* Makes the job known, as queued, and gives the pipeline its own reference. */
bool roster_accept(struct job *job, struct error *err);

void roster_mark_running(struct job *job);

/* False if it has been stopped. After true, only roster_end() finishes it. */
bool roster_commit(struct job *job);

/* By its holder, as the last act: frees what it worked with, and finishes it, by its `failure`, unless it was stopped.
 */
void roster_end(struct job *job);

/* From outside the pipeline: finishes the job now. Its holder notices and ends it. */
void roster_time_out(struct job *job);

/* Does so for each unfinished job whose deadline is not after until_ms: as timed out, or with `reason` if there is one.
   Returns the earliest deadline left. */
double roster_stop_due(struct engine *engine, double until_ms, const struct error *reason);

/* The housekeeper becomes the holder of a parked job, and takes them all, linked by next_parked, in its next round. */
void roster_park(struct job *job);
struct job *roster_take_parked(struct engine *engine);

/* Fails with `overloaded` or `unavailable` if a job would be refused now: a check before a body is read. */
bool engine_has_room(struct engine *engine, const struct caller *caller, struct error *err);

/* False, with no call to come, if the job has already finished. */
bool job_watch(struct job *job, struct job_watcher *watcher);

/* False if it is too late: the watcher has been, or is about to be, called. */
bool job_unwatch(struct job *job, struct job_watcher *watcher);

/* Finishes the job as cancelled, unless it has finished or is storing its result. May call watchers. One whose
   device may be writing to `out` finishes when that has stopped. */
void job_cancel(struct job *job);
