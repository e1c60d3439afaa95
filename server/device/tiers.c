#include "device/tiers.h"

#include <math.h>

#include "plan/builder.h"

#define BRIEF_S 0.005

static enum tier tier_for(double estimate_s)
{
    return estimate_s < BRIEF_S ? TIER_BRIEF : estimate_s <= PLAN_MAX_SLICE_S ? TIER_ONE_SLICE : TIER_MANY_SLICES;
}

enum tier tier_of(const struct task *task)
{
    return !task->solution ? TIER_DIRECT : task->is_overdue ? TIER_MANY_SLICES : tier_for(task->solution->estimate_s);
}

void tiers_count_waiting(struct tier_counts *counts, const struct task *task, int sign)
{
    if (!task->solution)
        return;
    counts->queued += sign;
    counts->backlog_ns[tier_of(task)] += sign * (int64_t)(task->solution->estimate_s * 1e9);
}

void tiers_count_running(struct tier_counts *counts, const struct task *task, int sign)
{
    if (!task->solution)
        return;
    counts->running += sign;
    counts->queued -= sign;
}

double tiers_wait_s(const struct tier_counts *counts, double estimate_s)
{
    /* Its own tier is first come, first served. Each other tier gets as much time, after the slice in progress. */
    enum tier own = tier_for(estimate_s);
    double own_s = (double)counts->backlog_ns[own] * 1e-9, wait_s = own_s;
    for (enum tier tier = 0; tier < TIER_COUNT; tier++)
        if (tier != own)
            wait_s += fmin((double)counts->backlog_ns[tier] * 1e-9, own_s + estimate_s + 0.05);
    return wait_s;
}
