#include "device/lanes.h"

#include <math.h>

struct lane *lane_of(struct lanes *lanes, const struct task *task)
{
    return task->payer_count == 1 ? &task->payers->caller->lanes[lanes->device_id] : &lanes->own;
}

static struct lane **link_to(struct lanes *lanes, const struct lane *lane, enum tier tier)
{
    struct lane **link = &lanes->first_waiting[tier];
    while (*link != lane)
        link = &(*link)->next_waiting[tier];
    return link;
}

void lanes_add(struct lanes *lanes, struct task *task, bool returns)
{
    enum tier tier = tier_of(task);
    struct lane *lane = lane_of(lanes, task);
    struct task_queue *waiting = &lane->waiting[tier];
    lane->waiting_count++;
    if (!waiting->first) {
        lane->next_waiting[tier] = NULL;
        *link_to(lanes, NULL, tier) = lane;
    }
    if (returns && waiting->first) {
        task->next = waiting->first;
        waiting->first = task;
    } else {
        task_queue_push(waiting, task);
    }
}

struct task *lanes_take(struct lanes *lanes, struct lane *lane, enum tier tier)
{
    struct task *task = task_queue_pop(&lane->waiting[tier]);
    lane->waiting_count--;
    if (!lane->waiting[tier].first)
        *link_to(lanes, lane, tier) = lane->next_waiting[tier];
    return task;
}

/* A batch starts at the mean of its members' times, or one light caller could carry a heavy one past all others. */
static double virtual_start_s(const struct lanes *lanes, const struct task *task)
{
    double ahead_s = 0;
    for (const struct payer *payer = task->payers; payer < task->payers + task->payer_count; payer++)
        ahead_s += payer->share * fmax(payer->caller->lanes[lanes->device_id].virtual_end_s - lanes->virtual_now_s, 0);
    return lanes->virtual_now_s + ahead_s;
}

static double tier_start_s(const struct lane *lane, const struct task *task)
{
    return fmax(lane->tier_now_s, lane->tier_end_s[tier_of(task)]);
}

double lanes_compare(struct lanes *lanes, const struct task *one, const struct task *other)
{
    const struct lane *lane = lane_of(lanes, one);
    return lane == lane_of(lanes, other) ? tier_start_s(lane, one) - tier_start_s(lane, other)
                                         : virtual_start_s(lanes, one) - virtual_start_s(lanes, other);
}

void lanes_advance_clocks(struct lanes *lanes, const struct task *task)
{
    double start_s = virtual_start_s(lanes, task);
    for (const struct payer *payer = task->payers; payer < task->payers + task->payer_count; payer++) {
        double *end_s = &payer->caller->lanes[lanes->device_id].virtual_end_s;
        *end_s = fmax(*end_s, lanes->virtual_now_s);
    }
    lanes->virtual_now_s = start_s;
    struct lane *lane = lane_of(lanes, task);
    lane->tier_now_s = lane->tier_end_s[tier_of(task)] = tier_start_s(lane, task);
}

void lanes_charge(struct lanes *lanes, const struct task *task, double time_s)
{
    for (const struct payer *payer = task->payers; payer < task->payers + task->payer_count; payer++)
        payer->caller->lanes[lanes->device_id].virtual_end_s += time_s * payer->share / payer->caller->weight;
    lane_of(lanes, task)->tier_end_s[tier_of(task)] += time_s;
}
