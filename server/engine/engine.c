/* Builds the engine from its parts, reports on it, and takes it down. */
#include "engine/inside.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/clock.h"
#include "engine/conversions.h"
#include "engine/housekeeper.h"
#include "engine/job_table.h"
#include "engine/runner.h"
#include "opencl/pinned.h"
#include "opencl/selection.h"

void engine_shed_caches(struct engine *engine)
{
    conversions_trim(engine->conversions, true);
    for (int i = 0; i < engine->runner_count; i++)
        runner_shed(engine->runners[i]);
}

/* It never blocks, so this caller gets 429 all the same; its retry finds the room. */
static struct blob *allocate_or_shed(struct allocator *allocator, size_t size_bytes, struct error *err)
{
    struct engine *engine = (struct engine *)allocator;
    struct blob *blob = blob_allocate(memory_allocator(engine->memory), size_bytes, err);
    if (!blob && err->code == ERROR_OVERLOADED)
        engine_shed_caches(engine);
    return blob;
}

static void *pin(void *context, size_t size_bytes, void **handle)
{
    const struct engine *engine = context;
    for (int i = 0; i < engine->runner_count; i++)
        if (!runner_target(engine->runners[i])->caps.shares_host_memory &&
            runner_state(engine->runners[i]) == DEVICE_READY)
            return runner_pin(engine->runners[i], size_bytes, handle);
    return NULL;
}

static bool assemble(struct engine *engine, const struct device_selection *selection, struct error *err)
{
    const struct engine_settings *settings = &engine->settings;
    bool needs_pinning = false;
    for (int i = 0; i < selection->count; i++)
        needs_pinning |= !selection->handles[selection->ids[i]].caps.shares_host_memory;
    const struct pinner pinner = {pin, pinned_free, engine};
    /* Some workers wait on the disk or the driver, so there are more than cores. */
    int worker_count = (int)min_i64(sysconf(_SC_NPROCESSORS_ONLN) + 2, 16);

    if (!(engine->workers = pool_create("worker", worker_count, err)) ||
        !(engine->memory =
              memory_create(settings->memory_bytes, needs_pinning ? &pinner : NULL, engine->workers, err)) ||
        !(engine->store = store_open(settings->data_dir, settings->store_memory_bytes, engine->memory, err)) ||
        !(engine->conversions = conversions_create(err)) ||
        !(engine->async_jobs = job_table_create(settings->job_memory_bytes, settings->job_ttl_s, err)))
        return false;
    for (int i = 0; i < selection->count; i++) {
        int id = selection->ids[i];
        if (!(engine->runners[i] = runner_create(engine, id, &selection->handles[id], err)))
            return false;
        engine->runner_count++;
    }
    return (engine->housekeeper = housekeeper_start(engine, err)) != NULL;
}

struct engine *engine_create(const struct engine_settings *settings, struct error *err)
{
    struct device_selection selection;
    if (!device_select(settings->devices, settings->cache_dir, &selection, err))
        return NULL;
    struct engine *engine = malloc(sizeof *engine);
    if (!engine) {
        (void)error_out_of_memory(err);
        return NULL;
    }
    *engine = (struct engine){.allocator = {allocate_or_shed},
                              .settings = *settings,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .went_idle = PTHREAD_COND_INITIALIZER};
    if (!assemble(engine, &selection, err)) {
        engine_destroy(engine);
        return NULL;
    }
    return engine;
}

void engine_drain(struct engine *engine, double timeout_s)
{
    double deadline_ms = clock_now_ms() + 1e3 * timeout_s;
    pthread_mutex_lock(&engine->lock);
    engine->draining = true;
    while (engine->unfinished && clock_now_ms() < deadline_ms)
        clock_wait_until(&engine->went_idle, &engine->lock, deadline_ms);
    pthread_mutex_unlock(&engine->lock);

    housekeeper_stop_jobs(engine, INFINITY,
                          &(struct error){ERROR_UNAVAILABLE, "the daemon shut down before the job finished"});
    pthread_mutex_lock(&engine->lock);
    while (engine->unfinished)
        pthread_cond_wait(&engine->went_idle, &engine->lock);
    pthread_mutex_unlock(&engine->lock);
}

void engine_destroy(struct engine *engine)
{
    if (!engine)
        return;
    engine_drain(engine, 0);
    pthread_mutex_lock(&engine->lock);
    while (engine->jobs_in_pipeline > 0)
        pthread_cond_wait(&engine->went_idle, &engine->lock);
    pthread_mutex_unlock(&engine->lock);

    housekeeper_stop(engine->housekeeper);
    for (int i = 0; i < engine->runner_count; i++)
        runner_stop(engine->runners[i]);
    job_table_destroy(engine->async_jobs);
    conversions_destroy(engine->conversions);
    store_close(engine->store);
    pool_destroy(engine->workers);
    memory_destroy(engine->memory);
    for (int i = 0; i < engine->runner_count; i++)
        runner_destroy(engine->runners[i]);
    free(engine);
}

struct allocator *engine_allocator(struct engine *engine)
{
    return &engine->allocator;
}

bool engine_reserve(struct engine *engine, int64_t size_bytes, struct error *err)
{
    bool fits = memory_reserve(engine->memory, size_bytes, err);
    if (!fits && err->code == ERROR_OVERLOADED)
        engine_shed_caches(engine);
    return fits;
}

void engine_unreserve(struct engine *engine, int64_t size_bytes)
{
    memory_unreserve(engine->memory, size_bytes);
}

struct store *engine_store(struct engine *engine)
{
    return engine->store;
}

struct pool *engine_workers(struct engine *engine)
{
    return engine->workers;
}

struct job *engine_find_job(struct engine *engine, const char *id, struct error *err)
{
    pthread_mutex_lock(&engine->lock);
    struct job *job = job_table_find(engine->async_jobs, id, err);
    if (job)
        job_retain(job);
    pthread_mutex_unlock(&engine->lock);
    return job;
}

bool engine_delete_job(struct engine *engine, const char *id, struct error *err)
{
    pthread_mutex_lock(&engine->lock);
    struct job *job = job_table_find(engine->async_jobs, id, err);
    if (job && job_is_finished(job_retain(job)))
        job_table_remove(engine->async_jobs, job);
    pthread_mutex_unlock(&engine->lock);
    if (!job)
        return false;
    job_cancel(job);
    job_release(job);
    return true;
}

void engine_report(struct engine *engine, struct engine_report *report)
{
    *report = (struct engine_report){.queued = engine->queued,
                                     .running = engine->running,
                                     .jobs_done = engine->jobs_done,
                                     .jobs_failed = engine->jobs_failed,
                                     .jobs_shared = engine->jobs_shared,
                                     .memory_bytes = memory_used_bytes(engine->memory),
                                     .pooled_bytes = memory_idle_bytes(engine->memory),
                                     .store_bytes = store_used_bytes(engine->store),
                                     .phases = engine->phases};
    pthread_mutex_lock(&engine->lock);
    report->kept_result_bytes = job_table_bytes(engine->async_jobs);
    pthread_mutex_unlock(&engine->lock);
    for (int i = 0; i < engine->runner_count; i++) {
        struct device_report device;
        runner_report(engine->runners[i], &device);
        report->ready |= device.state == DEVICE_READY && !engine->draining;
        report->programs_compiled += device.programs_compiled;
        report->programs_loaded += device.programs_loaded;
    }
}

int engine_device_count(const struct engine *engine)
{
    return engine->runner_count;
}

void engine_report_device(struct engine *engine, int index, struct device_report *report)
{
    runner_report(engine->runners[index], report);
}

const char *device_state_name(enum device_state state)
{
    static const char *const names[] = {"starting", "ready", "failed"};
    return names[state];
}
