/* Creates a device, answers questions about it, and takes it down. */
#include "device/device.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/embedded.h"
#include "base/lock.h"
#include "base/resources.h"
#include "base/spin.h"
#include "device/ahead.h"
#include "device/builders.h"
#include "device/inside.h"
#include "device/owner.h"
#include "device/rates.h"
#include "opencl/binary_cache.h"
#include "recipes/tuning.h"

enum { COMPILE_GRACE_S = 120 }; /* a compiler may rightly take far longer than any slice */

/* Every job like it takes an interim solution until the best is built, so it must not be much worse. */
#define MAX_SLOWDOWN 2
#define NEGLIGIBLE_S 50e-6

static void wake(void *inbox)
{
    inbox_tell(inbox, NEWS_PROGRESS);
}

static bool fetch(struct keeper *keeper, struct blob *blob, struct error *err)
{
    struct device *device = (struct device *)keeper;
    struct fetch call = {.blob = blob};
    inbox_fetch(&device->inbox, &call);
    if (blob->keeper != keeper)
        return blob_fetch(blob, err);
    *err = call.error;
    return false;
}

struct device *device_create(int id, const struct device_handle *handle, const struct device_settings *settings,
                             struct error *err)
{
    struct device *device = allocate_zeroed(sizeof *device, err);
    if (!device)
        return NULL;
    *device = (struct device){.keeper = {fetch},
                              .id = id,
                              .handle = *handle,
                              .settings = *settings,
                              .plans.lock = BUSY_MUTEX_INITIALIZER,
                              .self_tests.lock = BUSY_MUTEX_INITIALIZER,
                              .builders = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER},
                              .direct_lock = PTHREAD_MUTEX_INITIALIZER,
                              .inbox = {PTHREAD_MUTEX_INITIALIZER, .has_news = PTHREAD_COND_INITIALIZER},
                              .context_lock = PTHREAD_MUTEX_INITIALIZER,
                              .waker = {.wake = wake, .context = &device->inbox},
                              .residency = {.pool.counters = &device->counters,
                                            .keeper = &device->keeper,
                                            .lock = PTHREAD_MUTEX_INITIALIZER,
                                            .copies = TAILQ_HEAD_INITIALIZER(device->residency.copies)},
                              .scheduler = {.caps = &device->handle.caps,
                                            .residency = &device->residency,
                                            .flows.device_id = id,
                                            .counts.counters = &device->counters,
                                            .self_tests = &device->self_tests,
                                            .waker = handle->caps.nvidia_capability ? NULL : &device->waker},
                              .next_open_ms = INFINITY};
    rates_obtain(&device->handle, settings->cache_dir);
    device->handle.caps.allowed_bytes = settings->memory_bytes;
    device->residency.pool.limit_bytes = caps_usable_bytes(&device->handle.caps);
    target_init(&device->target, &device->handle.caps);
    if (!settings->is_for_tools)
        tuning_apply(&device->target, settings->tuning_file);
    if ((device->ahead = ahead_create(err)) && (device->opener = pool_create("opener", 1, err)) &&
        builders_start(&device->builders, &device->handle.caps, err) &&
        (device->thread = pool_start_loop("device", owner_run, device, err)))
        return device;
    device_close(device);
    return NULL;
}

bool device_await_ready(const struct device *device, struct error *err)
{
    while (device->state == DEVICE_STARTING)
        usleep(1000);
    return device->state == DEVICE_READY ||
           error_set(err, ERROR_UNAVAILABLE, "it did not pass its self-test, as the log says");
}

struct device *device_open(const struct device_handle *handle, const char *cache_dir, struct error *err)
{
    const struct device_settings settings = {
        .cache_dir = cache_dir, .spin_ms = spin_default_ms(usable_core_count()), .is_for_tools = true};
    struct device *device = device_create(0, handle, &settings, err);
    if (device && device_await_ready(device, err))
        return device;
    device_close(device);
    return NULL;
}

void device_stop(struct device *device)
{
    inbox_tell(&device->inbox, NEWS_STOP);
    pool_destroy(device->thread);
    pool_destroy(device->opener);
    device->thread = device->opener = NULL;
    builders_stop(&device->builders);
}

void device_close(struct device *device)
{
    if (!device)
        return;
    device_stop(device);
    context_close(device->context);
    ahead_destroy(device->ahead);
    plan_cache_clear(&device->plans);
    free(device->self_tests.passes);
    for (int waited_ms = 0; device->waker.pending > 0 && waited_ms < 1000; waited_ms++)
        usleep(1000);
    free(device);
}

int device_id(const struct device *device)
{
    return device->id;
}

const struct device_caps *device_caps(const struct device *device)
{
    return &device->handle.caps;
}

const struct target *device_target(const struct device *device)
{
    return &device->target;
}

struct plan_cache *device_plans(struct device *device)
{
    return &device->plans;
}

enum device_state device_state(const struct device *device)
{
    return device->state;
}

const struct device_counters *device_counters(const struct device *device)
{
    return &device->counters;
}

bool device_is_beyond_repair(const struct device *device)
{
    return device->state == DEVICE_FAILED && device->is_beyond_repair;
}

double device_wait_s(const struct device *device, double estimate_s)
{
    return tiers_wait_s(&device->scheduler.counts, estimate_s);
}

double device_stuck_s(const struct device *device)
{
    double now_ms = clock_now_ms(), busy_ms = device->scheduler.busy_since_ms,
           preparing_ms = device->builders.progress_ms;
    return fmax(busy_ms ? (now_ms - busy_ms) / 1e3 : 0,
                preparing_ms ? (now_ms - preparing_ms) / 1e3 - COMPILE_GRACE_S : 0);
}

bool device_has_copy(struct device *device, const struct blob *blob)
{
    return residency_has(&device->residency, blob);
}

bool device_keeps(const struct device *device, const struct blob *blob)
{
    return blob->keeper == &device->keeper;
}

bool device_allocate_for(struct device *device, struct task *task, struct allocator *allocator, struct error *err)
{
    return bindings_allocate(task, &device->residency, &device->handle.caps, allocator, err);
}

bool device_has_or_wants(struct device *device, struct solution *solution)
{
    if (self_tests_cover(&device->self_tests, NULL, solution))
        return true;
    ahead_want(device, solution);
    return false;
}

/* Loading a program from cache_dir, and testing it, take a small part of the time to compile it. */
bool device_has_compiled(struct device *device, struct solution *solution)
{
    const char *cache_dir = device->settings.cache_dir;
    const struct plan *plan = &solution->plan;
    if (device_has_or_wants(device, solution))
        return true;
    for (const struct program_spec *spec = plan->programs; spec < plan->programs + plan->program_count; spec++)
        if (!cache_dir || !binary_cache_has(cache_dir, binary_cache_key(embedded_find(spec->path)->text, spec->options,
                                                                        &device->handle.caps)))
            return false;
    return true;
}

static struct solution *solve_on_tested_recipes(struct device *device, const struct planning *planning,
                                                bool keeps_activations_apart)
{
    struct target tested = {.caps = device->target.caps, .keeps_activations_apart = keeps_activations_apart};
    for (int recipe = 0; recipe < recipe_count(); recipe++)
        for (enum dtype dtype = DTYPE_F16; dtype < DTYPE_COMPUTABLE_END; dtype++)
            if (recipe_at(recipe)->kernel.family != FAMILY_NAIVE &&
                self_tests_have_any_variant(&device->self_tests, &recipe_at(recipe)->kernel, dtype))
                tested.speed[recipe][dtype] = device->target.speed[recipe][dtype];
    return planner_solve(planning, &tested, &(struct error){0});
}

struct solution *device_interim_solution(struct device *device, const struct planning *planning, struct solution *best)
{
    if (self_tests_cover(&device->self_tests, NULL, best))
        return NULL;
    for (int apart = 0; apart <= 1; apart++) {
        struct solution *interim = solve_on_tested_recipes(device, planning, apart);
        if (interim && interim->estimate_s <= MAX_SLOWDOWN * best->estimate_s + NEGLIGIBLE_S &&
            self_tests_cover(&device->self_tests, NULL, interim)) {
            ahead_want(device, best);
            return interim;
        }
        solution_release(interim);
    }
    return NULL;
}

void device_submit(struct device *device, struct task *task)
{
    task->memory_failures = 0;
    hand_to_owner(device, task);
}

void device_drop_stopped_tasks(struct device *device)
{
    inbox_tell(&device->inbox, NEWS_STOPPED_TASKS);
}

bool device_shed(struct device *device)
{
    return device->handle.caps.shares_host_memory && residency_shed(&device->residency);
}

void device_count_done(struct device *device, double flops)
{
    device->counters.jobs_done++;
    for (double seen = device->counters.flops_done;
         !atomic_compare_exchange_weak(&device->counters.flops_done, &seen, seen + flops);)
        ;
}

void *device_pin(void *context, void *data, size_t size_bytes)
{
    struct device *device = context;
    LOCK_SCOPE(&device->context_lock);
    return device->context ? context_pin(device->context, data, size_bytes) : NULL;
}

_Static_assert((int)DEVICE_MAX_COUNT <= (int)REGION_PIN_SLOTS, "each device can pin a region");

/* Each fault brings a new context, so the count of faults identifies the context. */
struct region_pinner device_region_pinner(struct device *device)
{
    return (struct region_pinner){device->id, device->counters.faults + 1, {device_pin, context_free, device}};
}
