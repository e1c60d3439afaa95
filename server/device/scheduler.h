/* Decides which of one device's tasks uploads and computes next. Only the owner's thread calls it, but where noted. */
#pragma once

#include "device/bindings.h"
#include "device/self_tests.h"
#include "opencl/execution.h"

/* Tasks queue by length, and the tiers take turns by device time, so a short task waits for at most one long slice.
   Direct runs go beside them all. */
enum tier { TIER_BRIEF, TIER_ONE_SLICE, TIER_MANY_SLICES, TIER_DIRECT, TIER_COUNT };

/* Enough for one task each uploading, waiting, computing and downloading; or for four long ones to take turns. */
enum { RUNS_PER_TIER = 4, RUN_COUNT = TIER_COUNT * RUNS_PER_TIER };

struct run {
    struct task *task; /* NULL if the slot is free */
    struct lease lease;
    struct execution *execution;
    enum execution_stage stage;
    double slice_s, stage_began_ms;
    double computed_s; /* by the clock; only on a CPU */
    int repeats_begun;
};

struct scheduler {
    struct residency *residency; /* whose pool has a context while tasks may start */
    struct self_tests *self_tests;
    struct waker *waker; /* NULL to poll */
    bool is_trusted;     /* the context has passed its own test, so more than direct runs may start */
    struct task_queue waiting[TIER_COUNT];
    struct run runs[RUN_COUNT]; /* tier after tier */
    double virtual_now_s, virtual_end_s[TIER_COUNT];
    bool has_commands_in_flight;

    /* For the owner to take. */
    struct task_queue unprepared; /* they need a program built or a kernel tested */
    struct task_queue ended;
    struct error fault; /* ERROR_NONE unless the context must be rebuilt */

    /* For any thread to read. Direct runs are not counted. */
    atomic_int_fast64_t queued, running;
    atomic_int_fast64_t backlog_ns[TIER_COUNT];
    _Atomic double busy_since_ms; /* of the oldest command in flight; zero if there is none */
};

/* Any thread, before the task is on its way to scheduler_add(). */
void scheduler_expect(struct scheduler *scheduler, const struct task *task);
void scheduler_add(struct scheduler *scheduler, struct task *task);

/* Any thread. How long the tasks already here would hold up one of this length. */
double scheduler_wait_s(const struct scheduler *scheduler, double estimate_s);

/* Reaps what has ended and enqueues what can start. Returns whether anything moved. Stops at a fault. */
bool scheduler_step(struct scheduler *scheduler);

/* Abandons every run, and puts its tasks back at the head of their tier. */
void scheduler_recall(struct scheduler *scheduler);

/* Ends the waiting tasks that have been stopped and, as outdated, all those of the tiers in the mask (1 << tier). */
void scheduler_dismiss(struct scheduler *scheduler, unsigned tiers);
