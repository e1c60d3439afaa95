#include "device/scheduler.h"

#include <math.h>

#include "base/arith.h"
#include "base/clock.h"
#include "opencl/pocl.h"
#include "plan/builder.h"

/* A GPU gets a second slice queued only behind one this short, for which the gap between slices matters. */
#define MAX_QUEUED_BEHIND_S 0.02

/* Tasks with the same claim take turns of at least this length, or one of short slices would get next to nothing. */
#define TURN_S (PLAN_MAX_SLICE_S / 2)

/* Searches wait for a batch like them in any case, so one of up to this length is not worth a copy of the matrix. */
#define MAX_BRIEF_BATCH_S 1.0

/* A shorter wait for memory costs less than planning a task again and streaming it. */
#define LEAST_CROWDED_S 0.5
#define CROWDED_WAIT_RATIO 4

/* A task that finds too little memory tries again after all else is evicted, and then with the device to itself. */
enum { FAILURES_BEFORE_ALONE = 2 };

static bool is_direct(const struct run *run)
{
    return !run->task->solution;
}

static void end_task(struct scheduler *scheduler, struct task *task, enum task_end end)
{
    tiers_count_waiting(&scheduler->counts, task, -1);
    task->end = end;
    task_queue_push(&scheduler->ended, task);
}

/* Frees the slot and returns its task, which is counted as waiting again. */
static struct task *close_run(struct scheduler *scheduler, struct run *run)
{
    struct task *task = run->task;
    execution_destroy(run->execution);
    lease_release(&run->lease);
    bindings_end_hold(task, run->hold);
    for (const struct payer *payer = task->payers; payer < task->payers + task->payer_count; payer++)
        payer->caller->device_ns += (int64_t)(run->charged_s * payer->share * 1e9);
    *run = (struct run){0};
    if (tier_of(task) == TIER_MANY_SLICES)
        flows_bring_back(&scheduler->flows);
    while (scheduler->run_end > 0 && !scheduler->runs[scheduler->run_end - 1].task)
        scheduler->run_end--;
    tiers_count_running(&scheduler->counts, task, -1);
    return task;
}

static void fail_run(struct scheduler *scheduler, struct run *run, const struct error *err)
{
    struct task *task = close_run(scheduler, run);
    if (err->code == ERROR_OVERLOADED && task->memory_failures++ < FAILURES_BEFORE_ALONE) {
        flows_add(&scheduler->flows, task, true);
    } else {
        task->error = *err;
        end_task(scheduler, task, err->code == ERROR_DEVICE_ERROR ? TASK_FAULTED : TASK_FAILED);
    }
    struct error cause = *err;
    if (err->code == ERROR_OVERLOADED && residency_evict_all(scheduler->residency, &cause))
        return;
    if (cause.code == ERROR_DEVICE_ERROR)
        scheduler->fault = cause;
}

/* This is also called before enqueueing, since a driver may run the command inside that call. */
static void enter_stage(struct scheduler *scheduler, struct run *run, enum execution_stage stage)
{
    run->stage = stage;
    run->stage_began_ms = clock_now_ms();
    if (stage == EXECUTION_BETWEEN_SLICES && run->charged_s >= run->turn_end_s) {
        run->turn_began_ms = run->stage_began_ms;
        run->turn_end_s = run->charged_s + TURN_S;
    }
    if (!scheduler->busy_since_ms && !is_direct(run))
        scheduler->busy_since_ms = run->stage_began_ms;
}

/* A slice is charged its estimate when it begins, and the difference once its time is known. The device's own timing is
   used only for a GPU task of one slice; for any other it would include the work that ran between its slices. */
static bool is_charged_by_clock(const struct scheduler *scheduler, const struct run *run)
{
    return scheduler->caps->shares_host_memory || run->task->plan->slice_count > 1;
}

static void charge(struct scheduler *scheduler, struct run *run, double time_s)
{
    flows_charge(&scheduler->flows, run->task, time_s);
    run->charged_s += time_s;
}

static void finish_run(struct scheduler *scheduler, struct run *run)
{
    double kernel_ms = execution_add_timings(run->execution, run->task->timings_ms[run->repeats_begun]);
    if (!is_charged_by_clock(scheduler, run) && kernel_ms > 0)
        charge(scheduler, run, kernel_ms * 1e-3 - run->charged_s);
    struct error err;
    if (run->repeats_begun++ < run->task->repeats) {
        execution_rewind(run->execution);
        enter_stage(scheduler, run, EXECUTION_BETWEEN_SLICES);
    } else if (lease_keep_all(&run->lease, &err)) {
        end_task(scheduler, close_run(scheduler, run), TASK_DONE);
    } else {
        fail_run(scheduler, run, &err);
    }
}

/* On a CPU, data can make a slice far slower than its estimate. */
static bool is_overdue(const struct run *run)
{
    const struct task *task = run->task;
    return tier_of(task) < TIER_MANY_SLICES && run->charged_s > PLAN_MAX_SLICE_S + 4 * task->solution->estimate_s;
}

/* An overdue task would keep the short ones in its tier waiting, so it starts again in the tier of long tasks. */
static void demote(struct scheduler *scheduler, struct run *run)
{
    struct task *task = close_run(scheduler, run);
    tiers_count_waiting(&scheduler->counts, task, -1);
    task->is_overdue = true;
    tiers_count_waiting(&scheduler->counts, task, 1);
    flows_add(&scheduler->flows, task, true);
}

static bool reap(struct scheduler *scheduler, struct run *run)
{
    struct error err;
    enum execution_stage before = run->stage, stage = execution_poll(run->execution, &err);
    if (before == EXECUTION_COMPUTING && stage != before && is_charged_by_clock(scheduler, run))
        charge(scheduler, run, (clock_now_ms() - run->stage_began_ms) * 1e-3 - run->slice_s);
    if (stage == EXECUTION_DONE) {
        finish_run(scheduler, run);
    } else if (stage == EXECUTION_FAILED) {
        fail_run(scheduler, run, &err);
    } else if (stage == EXECUTION_BETWEEN_SLICES && task_is_stopped(run->task)) {
        end_task(scheduler, close_run(scheduler, run), TASK_STOPPED);
    } else if (stage == EXECUTION_BETWEEN_SLICES && scheduler->caps->shares_host_memory && is_overdue(run)) {
        demote(scheduler, run);
    } else if (stage != before) {
        if (stage == EXECUTION_BETWEEN_SLICES && execution_has_uploaded(run->execution))
            lease_keep_inputs(&run->lease);
        enter_stage(scheduler, run, stage);
    } else {
        return false;
    }
    return true;
}

/* A long slice is not queued behind a task of several, whose next slice may have the better claim. */
static bool can_compute(struct scheduler *scheduler, const struct run *next)
{
    int count = 0;
    double slices_s = 0;
    for (struct run *run = scheduler->runs; run < scheduler->runs + scheduler->run_end; run++) {
        if (run->task && run->stage == EXECUTION_COMPUTING && !is_direct(run)) {
            count++;
            slices_s += run->task->plan->slice_count > 1 ? fmax(run->slice_s, next->slice_s) : run->slice_s;
        }
    }
    return count == 0 || (!scheduler->caps->shares_host_memory && count == 1 && slices_s < MAX_QUEUED_BEHIND_S);
}

/* Whether the flow should start a task of this tier now. It never needs more than one short task ready to compute. */
static bool may_start(struct scheduler *scheduler, const struct flow *flow, enum tier tier)
{
    int count = scheduler->counts.running[tier], own_count = 0;
    for (const struct run *run = scheduler->runs; run < scheduler->runs + scheduler->run_end; run++) {
        if (!run->task || tier_of(run->task) != tier)
            continue;
        bool is_own = flow_of(&scheduler->flows, run->task) == flow;
        if (is_own && tier != TIER_MANY_SLICES && run->stage == EXECUTION_BETWEEN_SLICES)
            return false;
        own_count += is_own;
    }
    return count < RUNS_PER_TIER + (tier == TIER_MANY_SLICES && own_count == 0 ? EXTRA_LONG_RUNS : 0);
}

static struct flow *next_to_start(struct scheduler *scheduler, enum tier tier)
{
    struct flows *flows = &scheduler->flows;
    struct flow *best = NULL;
    for (struct flow *flow = flows->first_waiting[tier]; flow; flow = flow->next_waiting[tier])
        if ((!best || flows_compare(flows, tier, flow->waiting[tier].first, best->waiting[tier].first) < 0) &&
            may_start(scheduler, flow, tier))
            best = flow;
    return best;
}

static int64_t need_bytes(const struct scheduler *scheduler, const struct task *task)
{
    return task->memory_failures >= FAILURES_BEFORE_ALONE ? scheduler->residency->pool.limit_bytes
                                                          : bindings_need_bytes(task, scheduler->residency);
}

/* A task leaves device memory for older ones in other tiers, or a busy tier could starve those. A short task does not
   while a long one is running, since it would then have to wait for all of that. */
static bool has_room_for(const struct scheduler *scheduler, const struct task *task)
{
    if (scheduler->caps->shares_host_memory || !task->solution)
        return true;
    const struct buffer_pool *pool = &scheduler->residency->pool;
    int64_t room_bytes = pool->limit_bytes - pool->in_use_bytes - need_bytes(scheduler, task);
    bool gives_way = tier_of(task) == TIER_MANY_SLICES || scheduler->counts.running[TIER_MANY_SLICES] == 0;
    for (enum tier tier = 0; gives_way && tier < TIER_DIRECT; tier++) {
        const struct flow *oldest = scheduler->flows.first_waiting[tier];
        const struct task *other = oldest && tier != tier_of(task) ? oldest->waiting[tier].first : NULL;
        if (other && other->since_ms < task->since_ms)
            room_bytes -= need_bytes(scheduler, other);
    }
    return room_bytes >= 0;
}

/* Takes the flow's first task out of the line if it must wait for long tasks, since all behind it would wait too. It is
   planned again if that wait is far longer than itself, and is otherwise set aside. So that those do not starve, a long
   task passes them only if it ends well before their next chance. */
static bool leaves_line(struct scheduler *scheduler, struct flow *flow, enum tier tier)
{
    struct flows *flows = &scheduler->flows;
    struct task *task = flow->waiting[tier].first;
    const struct buffer_pool *pool = &scheduler->residency->pool;
    int64_t held_bytes = pool->in_use_bytes;
    double soonest_s = INFINITY, latest_s = 0, far_longer_s = CROWDED_WAIT_RATIO * task->solution->estimate_s;
    for (const struct run *run = scheduler->runs; run < scheduler->runs + scheduler->run_end; run++) {
        if (run->task && tier_of(run->task) == TIER_MANY_SLICES) {
            /* One that has overrun its estimate is expected to overrun by as much again. */
            double left_s = fabs(run->task->solution->estimate_s - run->charged_s);
            soonest_s = fmin(soonest_s, left_s);
            latest_s = fmax(latest_s, left_s);
        } else if (run->task) {
            held_bytes -= min_i64(held_bytes, plan_bytes(run->task->plan, DEVICE_BUFFERS));
        }
    }
    task->crowding = (struct crowding){pool->limit_bytes - held_bytes, latest_s};
    bool is_crowded = latest_s > LEAST_CROWDED_S && need_bytes(scheduler, task) > task->crowding.room_bytes;
    if (is_crowded && task->may_shrink && latest_s > far_longer_s)
        end_task(scheduler, flows_take(flows, flow, tier), TASK_CROWDED);
    else if (is_crowded || (tier == TIER_MANY_SLICES && flows->set_aside && soonest_s < far_longer_s))
        flows_set_aside(flows, flows_take(flows, flow, tier));
    else
        return false;
    return true;
}

static enum hold hold_for(const struct task *task)
{
    bool is_brief_batch =
        task->is_batch && !task->is_overdue && task->solution && task->solution->estimate_s <= MAX_BRIEF_BATCH_S;
    return tier_of(task) == TIER_MANY_SLICES && !is_brief_batch ? HOLD_LONG : HOLD_BRIEF;
}

/* Waiting for a short run's update is quicker than making the copy again. */
static bool awaits_update(const struct scheduler *scheduler, const struct task *task)
{
    for (const struct run *run = scheduler->runs; run < scheduler->runs + scheduler->run_end; run++)
        if (run->task && run->hold == HOLD_BRIEF && lease_updates_for(&run->lease, task))
            return true;
    return false;
}

static void open_run(struct scheduler *scheduler, struct task *task)
{
    struct run *run = scheduler->runs;
    while (run->task)
        run++;
    scheduler->run_end += run == scheduler->runs + scheduler->run_end;
    run->task = task;
    run->hold = hold_for(task);
    run->slice_s = task->solution ? task->solution->estimate_s / task->plan->slice_count : 0;
    tiers_count_running(&scheduler->counts, task, 1);
    if (task->started)
        task->started(task->context);
    const struct device_counters *counters = scheduler->counts.counters;
    struct error err;
    enter_stage(scheduler, run, EXECUTION_UPLOADING);
    if (lease_acquire(&run->lease, task, scheduler->residency, &err))
        run->execution = execution_start(
            &(struct execution_setup){.context = scheduler->residency->pool.context,
                                      .plan = run->lease.update_count > 0 ? &run->lease.narrowed : task->plan,
                                      .attachments = run->lease.attachments,
                                      .waker = scheduler->waker,
                                      .is_alone = counters->running == 1 && counters->queued == 0,
                                      .is_aside = is_direct(run)},
            &err);
    if (run->execution)
        reap(scheduler, run);
    else
        fail_run(scheduler, run, &err);
}

static bool start_next(struct scheduler *scheduler, enum tier tier)
{
    struct flow *flow = tier == TIER_DIRECT || scheduler->is_trusted ? next_to_start(scheduler, tier) : NULL;
    if (!flow)
        return false;
    struct task *task = flow->waiting[tier].first;
    if (task_is_stopped(task)) {
        end_task(scheduler, flows_take(&scheduler->flows, flow, tier), TASK_STOPPED);
        return true;
    }
    if (task->solution &&
        !self_tests_cover(scheduler->self_tests, scheduler->residency->pool.context, task->solution)) {
        tiers_count_waiting(&scheduler->counts, task, -1);
        task_queue_push(&scheduler->unprepared, flows_take(&scheduler->flows, flow, tier));
        return true;
    }
    bool has_room = has_room_for(scheduler, task);
    if ((!has_room || (tier == TIER_MANY_SLICES && scheduler->flows.set_aside)) && leaves_line(scheduler, flow, tier))
        return true;
    if (!has_room || awaits_update(scheduler, task))
        return false;
    if (!bindings_try_hold(task, hold_for(task))) {
        scheduler->awaits_patch = true;
        return false;
    }
    flows_advance(&scheduler->flows, tier, task);
    open_run(scheduler, flows_take(&scheduler->flows, flow, tier));
    return true;
}

/* Direct runs have a queue of their own. PoCL miscounts its references to a kernel that runs on two queues at once with
   different grids, and aborts the process. So there a direct run and a job do not compute at the same time. */
static bool would_overlap_on_pocl(const struct scheduler *scheduler, const struct run *next)
{
    for (const struct run *run = scheduler->runs; run < scheduler->runs + scheduler->run_end; run++)
        if (run->task && run->stage == EXECUTION_COMPUTING && is_direct(run) != is_direct(next))
            return pocl_drives(scheduler->caps);
    return false;
}

/* Between tasks with the same claim, the one that has waited longest goes first. */
static struct run *next_to_compute(struct scheduler *scheduler)
{
    struct run *best = NULL;
    for (struct run *run = scheduler->runs; run < scheduler->runs + scheduler->run_end; run++) {
        if (!run->task || run->stage != EXECUTION_BETWEEN_SLICES)
            continue;
        if (is_direct(run))
            return run;
        double order = best ? flows_compare(&scheduler->flows, SLICE_CLOCK, run->task, best->task) : 0;
        if (!best || order < 0 || (order == 0 && run->turn_began_ms < best->turn_began_ms))
            best = run;
    }
    return best && can_compute(scheduler, best) ? best : NULL;
}

static bool compute_next(struct scheduler *scheduler)
{
    struct run *run = next_to_compute(scheduler);
    if (!run || would_overlap_on_pocl(scheduler, run))
        return false;
    flows_advance(&scheduler->flows, SLICE_CLOCK, run->task);
    charge(scheduler, run, run->slice_s);
    struct error err;
    enter_stage(scheduler, run, EXECUTION_COMPUTING);
    if (!execution_advance(run->execution, &err))
        fail_run(scheduler, run, &err);
    return true;
}

/* A direct run may be compiling inside the driver, so the watchdog watches the thread that waits for it instead. */
static void publish_oldest_command(struct scheduler *scheduler)
{
    double oldest_ms = 0;
    scheduler->has_commands_in_flight = false;
    for (struct run *run = scheduler->runs; run < scheduler->runs + scheduler->run_end; run++) {
        bool is_in_flight = run->task && run->stage != EXECUTION_BETWEEN_SLICES;
        scheduler->has_commands_in_flight |= is_in_flight;
        if (is_in_flight && !is_direct(run) && (!oldest_ms || run->stage_began_ms < oldest_ms))
            oldest_ms = run->stage_began_ms;
    }
    scheduler->busy_since_ms = oldest_ms;
}

bool scheduler_step(struct scheduler *scheduler)
{
    bool moved = false;
    scheduler->awaits_patch = false;
    for (struct run *run = scheduler->runs; run < scheduler->runs + scheduler->run_end; run++) {
        if (run->task && !scheduler->fault.code)
            moved |= reap(scheduler, run);
    }
    /* Finished tasks are reported before the next task is set up, since that may be slow if it has to evict. */
    for (enum tier tier = 0; tier < TIER_COUNT && !scheduler->ended.first; tier++)
        while (!scheduler->fault.code && start_next(scheduler, tier))
            moved = true;
    if (!scheduler->fault.code && !scheduler->ended.first)
        moved |= compute_next(scheduler);
    publish_oldest_command(scheduler);
    return moved;
}

void scheduler_recall(struct scheduler *scheduler)
{
    for (struct run *run = scheduler->runs; run < scheduler->runs + scheduler->run_end; run++)
        if (run->task)
            flows_add(&scheduler->flows, close_run(scheduler, run), true);
    publish_oldest_command(scheduler);
}

void scheduler_dismiss(struct scheduler *scheduler, bool are_jobs_hopeless, bool are_direct_runs_hopeless)
{
    flows_bring_back(&scheduler->flows);
    for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
        for (struct flow *flow; (flow = scheduler->flows.first_waiting[tier]);) {
            struct task *task = flows_take(&scheduler->flows, flow, tier);
            if (task_is_stopped(task) || (tier == TIER_DIRECT ? are_direct_runs_hopeless : are_jobs_hopeless))
                end_task(scheduler, task, task_is_stopped(task) ? TASK_STOPPED : TASK_OUTDATED);
            else
                flows_set_aside(&scheduler->flows, task);
        }
    }
    flows_bring_back(&scheduler->flows);
}
