#include "engine/roster.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/lock.h"
#include "engine/job_table.h"

enum { STOPS_AT_ONCE = 64 };

bool engine_has_room(struct engine *engine, const struct caller *caller, struct error *err)
{
    if (engine->draining)
        return error_set(err, ERROR_UNAVAILABLE, "the daemon is shutting down");
    int64_t depth = engine->settings.queue_depth;
    if (!has_fair_room(caller->queued, 1, engine->queued, depth, depth))
        return error_set(err, ERROR_OVERLOADED, "the queue is full: queue_depth is %" PRId64, depth);
    return true;
}

static bool claim_names(struct job *job, struct error *err)
{
    const struct graph *graph = &job->request.graph;
    for (const struct step *step = graph->steps; step < graph->steps + graph->step_count; step++)
        if (step->store[0] && !store_claim(job->engine->store, &job->account.identity, step->store,
                                           view_size_bytes(&graph->values[step->result].view), &job->claims, err))
            return false;
    return true;
}

bool roster_accept(struct job *job, struct error *err)
{
    struct engine *engine = job->engine;
    job->timeout_ms = job->request.timeout_ms ? job->request.timeout_ms : engine->settings.timeout_ms;
    job->accepted_ms = clock_now_ms();
    job->deadline_ms = job->accepted_ms + job->timeout_ms;
    bool has_claims = !job->is_async || claim_names(job, err);
    LOCK_SCOPE(&engine->lock);
    if (!has_claims || !engine_has_room(engine, job_caller(job), err) || (job->is_async && !job_table_add(job, err))) {
        store_unclaim(engine->store, &job->claims);
        return false;
    }
    job_retain(job);
    LIST_INSERT_HEAD(&engine->unfinished, job, unfinished);
    engine->jobs_in_pipeline++;
    engine->queued++;
    job_caller(job)->queued++;
    return true;
}

void roster_mark_running(struct job *job)
{
    double *timings_ms = job->outcome.timings_ms, waited_ms = clock_now_ms() - job->accepted_ms;
    LOCK_SCOPE(&job->engine->lock);
    if (job->state == JOB_QUEUED) {
        timings_ms[PHASE_QUEUE] = waited_ms - timings_ms[PHASE_COMPILE];
        job->state = JOB_RUNNING;
        job->engine->running++;
        job->engine->queued--;
        job_caller(job)->running++;
        job_caller(job)->queued--;
    }
}

bool roster_commit(struct job *job)
{
    LOCK_SCOPE(&job->engine->lock);
    return job->is_committed = !job->is_stopped;
}

/* Returns the watchers, to be called once the lock is dropped. */
static struct job_watcher *finish_locked(struct job *job)
{
    struct engine *engine = job->engine;
    enum job_state state = job->ends_as;
    store_unclaim(engine->store, &job->claims);
    if (job->is_async)
        job_table_note_finished(job, state == JOB_DONE);
    LIST_REMOVE(job, unfinished);
    *(job->state == JOB_QUEUED ? &engine->queued : &engine->running) -= 1;
    *(job->state == JOB_QUEUED ? &job_caller(job)->queued : &job_caller(job)->running) -= 1;
    if (state != JOB_CANCELLED)
        *(state == JOB_DONE ? &engine->jobs_done : &engine->jobs_failed) += 1;
    job->state = state;
    if (LIST_EMPTY(&engine->unfinished) && engine->draining)
        pthread_cond_broadcast(&engine->went_idle);
    return LIST_FIRST(&job->watchers);
}

static void call_watchers(struct job_watcher *watcher)
{
    for (struct job_watcher *next; watcher; watcher = next) {
        next = LIST_NEXT(watcher, link);
        watcher->finished(watcher->context);
    }
}

static void stop(struct job *job, enum job_state state, const struct error *err)
{
    pthread_mutex_lock(&job->engine->lock);
    bool stops = !job_is_finished(job) && !job->is_committed && !job->is_stopped;
    if (stops) {
        job->is_stopped = true;
        job->ends_as = state;
        job->error = *err;
    }
    bool finishes_later = job->writes_out && job->state == JOB_RUNNING;
    struct job_watcher *watchers = stops && !finishes_later ? finish_locked(job) : NULL;
    pthread_mutex_unlock(&job->engine->lock);
    if (stops)
        device_drop_stopped_tasks(job->device);
    call_watchers(watchers);
}

void job_cancel(struct job *job)
{
    stop(job, JOB_CANCELLED, &(struct error){.code = ERROR_NOT_FINISHED, .detail = "the job was cancelled"});
}

void roster_time_out(struct job *job)
{
    struct error err;
    error_format(&err, ERROR_TIMEOUT, "the job was still %s when timeout_ms=%g passed", job_state_name(job->state),
                 job->timeout_ms);
    stop(job, JOB_FAILED, &err);
}

void roster_end(struct job *job)
{
    struct engine *engine = job->engine;
    const struct error *err = job->failure.code ? &job->failure : NULL;
    job_release_work(job);
    /* A job that succeeded has been committed, so nothing can stop it between here and the lock. */
    if (err || job->is_stopped)
        job_release_result(job);
    pthread_mutex_lock(&engine->lock);
    if (!job->is_stopped)
        job->ends_as = err ? JOB_FAILED : JOB_DONE;
    if (!job->is_stopped && err)
        job->error = *err;
    struct job_watcher *watchers = job_is_finished(job) ? NULL : finish_locked(job);
    if (--engine->jobs_in_pipeline == 0 && engine->draining)
        pthread_cond_broadcast(&engine->went_idle);
    pthread_mutex_unlock(&engine->lock);
    job_release(job);
    call_watchers(watchers);
}

bool job_watch(struct job *job, struct job_watcher *watcher)
{
    LOCK_SCOPE(&job->engine->lock);
    if (job_is_finished(job))
        return false;
    LIST_INSERT_HEAD(&job->watchers, watcher, link);
    return true;
}

bool job_unwatch(struct job *job, struct job_watcher *watcher)
{
    LOCK_SCOPE(&job->engine->lock);
    if (job_is_finished(job))
        return false;
    LIST_REMOVE(watcher, link);
    return true;
}

double roster_stop_due(struct engine *engine, double until_ms, const struct error *reason)
{
    for (;;) {
        struct job *due[STOPS_AT_ONCE];
        int count = 0;
        double earliest_ms = INFINITY;
        pthread_mutex_lock(&engine->lock);
        for (struct job *job = LIST_FIRST(&engine->unfinished); job && count < STOPS_AT_ONCE;
             job = LIST_NEXT(job, unfinished)) {
            if (job->deadline_ms > until_ms)
                earliest_ms = fmin(earliest_ms, job->deadline_ms);
            else if (!job->is_committed && !job->is_stopped)
                due[count++] = job_retain(job);
        }
        pthread_mutex_unlock(&engine->lock);

        for (int i = 0; i < count; i++) {
            if (reason)
                stop(due[i], JOB_FAILED, reason);
            else
                roster_time_out(due[i]);
            job_release(due[i]);
        }
        if (count < STOPS_AT_ONCE)
            return earliest_ms;
    }
}
