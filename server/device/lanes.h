/* Whose turn it is on one device: start-time fair queuing between callers, by weight, and then between each caller's
   tiers. Only the owner's thread calls it. */
#pragma once

#include "device/tiers.h"

/* One caller's place on one device. Zeroed at first. */
struct lane {
    double virtual_end_s;                      /* where its use so far has taken it, on the device's virtual clock */
    double tier_now_s, tier_end_s[TIER_COUNT]; /* the same between its tiers, on a clock of its own */
    struct task_queue waiting[TIER_COUNT];
    struct lane *next_waiting[TIER_COUNT];
};

struct lanes {
    int device_id; /* which of each caller's lanes is this device's */
    double virtual_now_s;
    struct lane *first_waiting[TIER_COUNT]; /* those with a task in the tier, in the order that they came */
    struct lane own;                        /* for tasks that have no caller, or several */
};

/* A batch of several callers waits in none of theirs, or the others would wait for that one's whole queue. */
struct lane *lane_of(struct lanes *lanes, const struct task *task);

/* A task that `returns` goes to the head of its lane. */
void lanes_add(struct lanes *lanes, struct task *task, bool returns);

/* Takes the first task of a lane in this tier. */
struct task *lanes_take(struct lanes *lanes, struct lane *lane, enum tier tier);

/* Negative if the one task's turn comes before the other's, and zero if they have the same claim. */
double lanes_compare(struct lanes *lanes, const struct task *one, const struct task *other);

/* Moves the clocks on to the task's turn. */
void lanes_begin_turn(struct lanes *lanes, const struct task *task);

/* Charges the task's callers for device time, or refunds it. */
void lanes_charge(struct lanes *lanes, const struct task *task, double time_s);
