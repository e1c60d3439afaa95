/* A runner as its two threads see it: runner.c has the owner's, preparation.c the compiler's. */
#pragma once

#include "engine/proving.h"
#include "engine/runner.h"
#include "engine/scheduler.h"

/* Messages to the owner thread. */
enum {
    NEWS_PROGRESS = 1 << 0,
    NEWS_STOPPED_JOBS = 1 << 1,
    NEWS_SHED = 1 << 2,
    NEWS_FAULT = 1 << 3,
    NEWS_OPENED = 1 << 4, /* or failed to: `device` tells */
    NEWS_STOP = 1 << 5,
};

struct runner {
    struct engine *engine;
    int id;
    struct device_handle handle;
    struct target target;
    struct plan_cache plans;
    struct device_counters counters;
    _Atomic enum device_state state;
    atomic_int_fast64_t jobs_done, faults;
    _Atomic double flops_done;

    pthread_mutex_t lock; /* guards the inbox, and sleeping for news */
    pthread_cond_t has_news;
    atomic_uint news;
    struct job_queue inbox;
    struct waker waker;

    /* The owner thread's. */
    pthread_t thread;
    bool has_thread;
    struct scheduler scheduler;
    double next_open_ms, next_trim_ms;

    /* The compiler thread's. It replaces the device only while the owner has let go of it. */
    struct pool *compiler;
    struct task open_task;
    pthread_mutex_t device_lock; /* held to replace the device, or to use it from a third thread */
    struct device *device;
    struct proofs proofs;
    bool has_faulted;
    _Atomic double preparing_since_ms;
};

void runner_tell(struct runner *runner, unsigned news);

/* Both move to the compiler thread. Opening answers with NEWS_OPENED; a job comes back, goes elsewhere or ends. */
void preparation_open(struct runner *runner);
void preparation_prepare(struct runner *runner, struct job *job);
