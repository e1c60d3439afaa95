#include "device/flows.h"

#include <math.h>

struct flow *flow_of(struct flows *flows, const struct task *task)
{
    return task->payer_count == 1 ? &task->payers->caller->flows[flows->device_id] : &flows->own;
}

static struct flow **link_to(struct flows *flows, const struct flow *flow, enum tier tier)
{
    struct flow **link = &flows->first_waiting[tier];
    while (*link != flow)
        link = &(*link)->next_waiting[tier];
    return link;
}

void flows_add(struct flows *flows, struct task *task, bool returns)
{
    enum tier tier = tier_of(task);
    struct flow *flow = flow_of(flows, task);
    struct task_queue *waiting = &flow->waiting[tier];
    flow->waiting_count++;
    if (!waiting->first) {
        flow->next_waiting[tier] = NULL;
        *link_to(flows, NULL, tier) = flow;
    }
    if (returns && waiting->first) {
        task->next = waiting->first;
        waiting->first = task;
    } else {
        task_queue_push(waiting, task);
    }
}

struct task *flows_take(struct flows *flows, struct flow *flow, enum tier tier)
{
    struct task *task = task_queue_pop(&flow->waiting[tier]);
    flow->waiting_count--;
    if (!flow->waiting[tier].first)
        *link_to(flows, flow, tier) = flow->next_waiting[tier];
    return task;
}

/* A batch starts at the mean of its members' times, or one light caller could carry a heavy one past all others. */
static double virtual_start_s(const struct flows *flows, const struct task *task)
{
    double ahead_s = 0;
    for (const struct payer *payer = task->payers; payer < task->payers + task->payer_count; payer++)
        ahead_s += payer->share * fmax(payer->caller->flows[flows->device_id].virtual_end_s - flows->virtual_now_s, 0);
    return flows->virtual_now_s + ahead_s;
}

static double tier_start_s(const struct flow *flow, const struct task *task)
{
    return fmax(flow->tier_now_s, flow->tier_end_s[tier_of(task)]);
}

double flows_compare(struct flows *flows, const struct task *one, const struct task *other)
{
    const struct flow *flow = flow_of(flows, one);
    return flow == flow_of(flows, other) ? tier_start_s(flow, one) - tier_start_s(flow, other)
                                         : virtual_start_s(flows, one) - virtual_start_s(flows, other);
}

void flows_advance_clocks(struct flows *flows, const struct task *task)
{
    double start_s = virtual_start_s(flows, task);
    for (const struct payer *payer = task->payers; payer < task->payers + task->payer_count; payer++) {
        double *end_s = &payer->caller->flows[flows->device_id].virtual_end_s;
        *end_s = fmax(*end_s, flows->virtual_now_s);
    }
    flows->virtual_now_s = start_s;
    struct flow *flow = flow_of(flows, task);
    flow->tier_now_s = flow->tier_end_s[tier_of(task)] = tier_start_s(flow, task);
}

void flows_charge(struct flows *flows, const struct task *task, double time_s)
{
    for (const struct payer *payer = task->payers; payer < task->payers + task->payer_count; payer++)
        payer->caller->flows[flows->device_id].virtual_end_s += time_s * payer->share / payer->caller->weight;
    flow_of(flows, task)->tier_end_s[tier_of(task)] += time_s;
}
