/* Decides who gets a device next, by start-time fair queuing: between callers by weight, and then between each caller's
   tiers. Only the owner thread calls it. */
#pragma once

#include "device/tiers.h"

/* A lane holds one caller's queues and clocks for one device. It starts out zeroed. */
struct lane {
    double virtual_end_s;                      /* the virtual time at which its use so far ends */
    double tier_now_s, tier_end_s[TIER_COUNT]; /* the same between its tiers, on a clock of its own */
    struct task_queue waiting[TIER_COUNT];
    struct lane *next_waiting[TIER_COUNT];
    atomic_int waiting_count; /* for any thread to read */
};

struct lanes {
    int device_id; /* which of each caller's lanes is this device's */
    double virtual_now_s;
    struct lane *first_waiting[TIER_COUNT]; /* those with a task in the tier, in the order that they came */
    struct lane own;                        /* for tasks that have no caller, or several */
};

/* A batch of several callers waits in none of theirs, or the others would wait for that one's whole queue. */
struct lane *lane_of(struct lanes *lanes, const struct task *task);

/* A task that `returns` after an interruption goes to the head of its lane. */
void lanes_add(struct lanes *lanes, struct task *task, bool returns);

/* Takes the first task of a lane in this tier. */
struct task *lanes_take(struct lanes *lanes, struct lane *lane, enum tier tier);

/* Negative if the first task should run before the second, and zero if they have the same claim. */
double lanes_compare(struct lanes *lanes, const struct task *one, const struct task *other);

/* Advances the virtual clocks to the task's start. */
void lanes_advance_clocks(struct lanes *lanes, const struct task *task);

/* Charges the task's callers for device time, or refunds it. */
void lanes_charge(struct lanes *lanes, const struct task *task, double time_s);
