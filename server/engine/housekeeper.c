#include "engine/housekeeper.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "engine/conversions.h"
#include "engine/job_table.h"
#include "engine/runner.h"

enum { ROUND_MS = 200, STOPS_AT_ONCE = 64 };

struct housekeeper {
    struct engine *engine;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    _Atomic double next_round_ms;
    bool stopping;
};

double housekeeper_stop_jobs(struct engine *engine, double until_ms, const struct error *reason)
{
    for (;;) {
        struct job *due[STOPS_AT_ONCE];
        int count = 0;
        double earliest_ms = INFINITY;
        pthread_mutex_lock(&engine->lock);
        for (struct job *job = engine->unfinished; job && count < STOPS_AT_ONCE; job = job->next_unfinished) {
            if (job->deadline_ms > until_ms)
                earliest_ms = fmin(earliest_ms, job->deadline_ms);
            else if (!job->is_committed)
                due[count++] = job_retain(job);
        }
        pthread_mutex_unlock(&engine->lock);

        for (int i = 0; i < count; i++) {
            if (reason)
                job_stop(due[i], JOB_FAILED, reason);
            else
                job_time_out(due[i]);
            job_release(due[i]);
        }
        if (count < STOPS_AT_ONCE)
            return earliest_ms;
    }
}

/* A running kernel cannot be stopped from the host, so only a new process gets the device back. */
static void watch_devices(const struct engine *engine)
{
    for (int i = 0; i < engine->runner_count; i++)
        if (runner_stuck_s(engine->runners[i]) > engine->settings.watchdog_s) {
            log_error("watchdog: %s has made no progress for watchdog_s=%g; exiting so that a supervisor can restart "
                      "the daemon",
                      runner_target(engine->runners[i])->caps.name, engine->settings.watchdog_s);
            _exit(EX_SOFTWARE);
        }
}

static void tidy(struct engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    job_table_expire(engine->async_jobs);
    pthread_mutex_unlock(&engine->lock);
    store_expire(engine->store);
    conversions_trim(engine->conversions, false);
    memory_trim(engine->memory);
}

static void *keep_house(void *context)
{
    struct housekeeper *housekeeper = context;
    pthread_mutex_lock(&housekeeper->lock);
    while (!housekeeper->stopping) {
        double now_ms = clock_now_ms();
        if (now_ms < housekeeper->next_round_ms) {
            clock_wait_until(&housekeeper->changed, &housekeeper->lock, housekeeper->next_round_ms);
            continue;
        }
        housekeeper->next_round_ms = now_ms + ROUND_MS;
        pthread_mutex_unlock(&housekeeper->lock);
        housekeeper_wake_by(housekeeper, housekeeper_stop_jobs(housekeeper->engine, now_ms, NULL));
        watch_devices(housekeeper->engine);
        tidy(housekeeper->engine);
        pthread_mutex_lock(&housekeeper->lock);
    }
    pthread_mutex_unlock(&housekeeper->lock);
    return NULL;
}

void housekeeper_wake_by(struct housekeeper *housekeeper, double deadline_ms)
{
    if (deadline_ms >= housekeeper->next_round_ms)
        return;
    pthread_mutex_lock(&housekeeper->lock);
    housekeeper->next_round_ms = fmin(housekeeper->next_round_ms, deadline_ms);
    pthread_cond_signal(&housekeeper->changed);
    pthread_mutex_unlock(&housekeeper->lock);
}

struct housekeeper *housekeeper_start(struct engine *engine, struct error *err)
{
    struct housekeeper *housekeeper = malloc(sizeof *housekeeper);
    if (!housekeeper) {
        (void)error_out_of_memory(err);
        return NULL;
    }
    *housekeeper =
        (struct housekeeper){.engine = engine, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    int status = pthread_create(&housekeeper->thread, NULL, keep_house, housekeeper);
    if (status != 0) {
        error_format(err, ERROR_INTERNAL, "cannot start the housekeeping thread: %s", strerror(status));
        free(housekeeper);
        return NULL;
    }
    pthread_setname_np(housekeeper->thread, "housekeeper");
    return housekeeper;
}

void housekeeper_stop(struct housekeeper *housekeeper)
{
    if (!housekeeper)
        return;
    pthread_mutex_lock(&housekeeper->lock);
    housekeeper->stopping = true;
    pthread_cond_signal(&housekeeper->changed);
    pthread_mutex_unlock(&housekeeper->lock);
    pthread_join(housekeeper->thread, NULL);
    free(housekeeper);
}
