#include "engine/housekeeper.h"

#include <math.h>
#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "engine/job_table.h"
#include "engine/region_use.h"
#include "engine/roster.h"
#include "engine/stages.h"

enum { ROUND_MS = 200, LAST_REPLIES_MS = 1000 };

struct housekeeper {
    struct engine *engine;
    struct pool *thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    _Atomic double next_round_ms;
    double hopeless_since_ms; /* zero while some device may yet serve */
    bool stopping;
};

/* A running kernel cannot be stopped from the host, so only a new process gets the device back. */
static void watch_devices(const struct engine *engine)
{
    for (int i = 0; i < engine->device_count; i++)
        if (device_stuck_s(engine->devices[i]) > engine->settings.watchdog_s) {
            log_error("watchdog: %s has made no progress for watchdog_s=%g; exiting so that a supervisor can restart "
                      "the daemon",
                      device_caps(engine->devices[i])->name, engine->settings.watchdog_s);
            _exit(EX_SOFTWARE);
        }
}

/* Some faults survive rebuilding the context, and only a new process clears them. */
static void give_up_if_hopeless(struct housekeeper *housekeeper, double now_ms)
{
    const struct engine *engine = housekeeper->engine;
    for (int i = 0; i < engine->device_count; i++) {
        if (!device_is_beyond_repair(engine->devices[i])) {
            housekeeper->hopeless_since_ms = 0;
            return;
        }
    }
    if (!housekeeper->hopeless_since_ms)
        housekeeper->hopeless_since_ms = now_ms;
    if (now_ms - housekeeper->hopeless_since_ms < LAST_REPLIES_MS)
        return;
    log_error(
        "every device has failed, and rebuilding did not help; exiting so that a supervisor can restart the daemon");
    _exit(EX_SOFTWARE);
}

static void tidy(struct engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    for (struct job *expired; (expired = job_table_take_expired(engine->async_jobs));) {
        pthread_mutex_unlock(&engine->lock);
        job_release(expired);
        pthread_mutex_lock(&engine->lock);
    }
    pthread_mutex_unlock(&engine->lock);
    store_expire(engine->store);
    memory_trim(engine->memory);
    region_use_drop_old_pins(engine);
}

static void retry_parked_jobs(struct engine *engine)
{
    for (struct job *next, *job = roster_take_parked(engine); job; job = next) {
        next = job->next_parked;
        stages_advance(job);
    }
}

static void keep_house(void *context)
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
        housekeeper_wake_by(housekeeper, roster_stop_due(housekeeper->engine, now_ms, NULL));
        watch_devices(housekeeper->engine);
        give_up_if_hopeless(housekeeper, now_ms);
        tidy(housekeeper->engine);
        retry_parked_jobs(housekeeper->engine);
        pthread_mutex_lock(&housekeeper->lock);
    }
    pthread_mutex_unlock(&housekeeper->lock);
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
    struct housekeeper *housekeeper = allocate_zeroed(sizeof *housekeeper, err);
    if (!housekeeper)
        return NULL;
    *housekeeper =
        (struct housekeeper){.engine = engine, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    if ((housekeeper->thread = pool_start_loop("housekeeper", keep_house, housekeeper, err)))
        return housekeeper;
    free(housekeeper);
    return NULL;
}

void housekeeper_stop(struct housekeeper *housekeeper)
{
    if (!housekeeper)
        return;
    pthread_mutex_lock(&housekeeper->lock);
    housekeeper->stopping = true;
    pthread_cond_signal(&housekeeper->changed);
    pthread_mutex_unlock(&housekeeper->lock);
    pool_destroy(housekeeper->thread);
    free(housekeeper);
}
