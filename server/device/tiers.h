/* Which tier a task belongs to, and the counts of what the tiers hold, which any thread may read. */
#pragma once

#include "device/task.h"

/* A tier is a queue for tasks of similar length. A caller's tiers share device time equally, so a short task waits for
   at most one long slice. Direct runs bypass them all. */
enum tier { TIER_BRIEF, TIER_ONE_SLICE, TIER_MANY_SLICES, TIER_DIRECT, TIER_COUNT };

/* Direct runs are not counted. */
struct tier_counts {
    atomic_int_fast64_t queued, running;
    atomic_int_fast64_t backlog_ns[TIER_COUNT];
};

enum tier tier_of(const struct task *task);

/* `sign` is 1 as tasks enter that state and -1 as they leave it. A running task is still part of the backlog. */
void tiers_count_waiting(struct tier_counts *counts, const struct task *task, int sign);
void tiers_count_running(struct tier_counts *counts, const struct task *task, int sign);

/* How long the tasks already here would hold up one of this length. */
double tiers_wait_s(const struct tier_counts *counts, double estimate_s);
