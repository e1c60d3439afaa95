/* A device as the files of device/ see it. */
#pragma once

#include "device/inbox.h"
#include "device/scheduler.h"
#include "device/settings.h"
#include "plan/cache.h"

struct device {
    struct keeper keeper; /* first, so that its callback can find the device */
    int id;
    struct device_handle handle;
    struct device_settings settings;
    struct target target;
    struct plan_cache plans;
    struct self_tests self_tests;
    struct device_counters counters;
    _Atomic enum device_state state;
    atomic_bool is_beyond_repair;
    atomic_int_fast64_t jobs_done, faults;
    _Atomic double flops_done;
    struct inbox inbox;
    struct waker waker;
    struct solution *_Atomic wanted; /* for which a job took a stand-in; one reference */

    /* The owner thread's. */
    pthread_t thread;
    bool has_thread, has_served;
    struct residency residency;
    struct scheduler scheduler;
    int failed_attempts;
    double next_open_ms, next_trim_ms, last_busy_ms;
    bool is_preparing_ahead;
    struct owner_call *opening; /* of device_open() */

    /* The compiler thread's. It replaces the context only while the owner has let go of it. */
    struct pool *compiler;
    struct errand open_errand, test_errand, close_errand, ahead_errand, last_errand;
    pthread_mutex_t context_lock; /* held to replace the context, or to use it from a third thread */
    struct context *context;
    bool restores_recipes;
    int next_likely;
    struct error failure; /* of the last attempt to open and test it */
    _Atomic double preparing_since_ms;
};

static inline void hand_to_owner(struct device *device, struct task *task)
{
    task->device = device;
    tiers_count_waiting(&device->scheduler.counts, task, 1);
    inbox_add_task(&device->inbox, task);
}
