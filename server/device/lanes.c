#include "device/lanes.h"

#include <math.h>

#include "plan/builder.h"

#define BRIEF_S 0.005

static enum lane lane_for(double estimate_s)
{
    return estimate_s < BRIEF_S ? LANE_BRIEF : estimate_s <= PLAN_MAX_SLICE_S ? LANE_ONE_SLICE : LANE_MANY_SLICES;
}

enum lane lane_of(const struct task *task)
{
    return !task->solution ? LANE_DIRECT : task->is_overdue ? LANE_MANY_SLICES : lane_for(task->solution->estimate_s);
}

void lanes_count_waiting(struct scheduler *scheduler, const struct task *task, int sign)
{
    if (!task->solution)
        return;
    scheduler->queued += sign;
    scheduler->backlog_ns[lane_of(task)] += sign * (int64_t)(task->solution->estimate_s * 1e9);
}

void lanes_count_running(struct scheduler *scheduler, const struct task *task, int sign)
{
    if (!task->solution)
        return;
    scheduler->running += sign;
    scheduler->queued -= sign;
}

void scheduler_expect(struct scheduler *scheduler, const struct task *task)
{
    lanes_count_waiting(scheduler, task, 1);
}

double scheduler_wait_s(const struct scheduler *scheduler, double estimate_s)
{
    /* Its own lane is served first come, first served. Each other lane gets as much time, after a slice in progress. */
    enum lane own = lane_for(estimate_s);
    double own_s = (double)scheduler->backlog_ns[own] * 1e-9, wait_s = own_s;
    for (enum lane lane = 0; lane < LANE_COUNT; lane++)
        if (lane != own)
            wait_s += fmin((double)scheduler->backlog_ns[lane] * 1e-9, own_s + estimate_s + 0.05);
    return wait_s;
}
