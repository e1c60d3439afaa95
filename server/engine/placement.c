#include "engine/placement.h"

#include <inttypes.h>
#include <math.h>

#include "base/arith.h"
#include "engine/runner.h"

/* PCIe 4 with pinned memory. */
#define BUS_BYTES_PER_S 25e9
/* Sending a stored matrix serves later jobs too, so this one is charged only a share. */
#define STORED_UPLOAD_SHARE 0.1
/* A device that is starting may take a while, but not so long that large work should go to a much slower one. */
#define STARTING_DELAY_S 0.01

static bool is_allowed(const struct request *request, const struct runner *runner)
{
    enum device_type type = runner_target(runner)->caps.type;
    switch (request->device_choice) {
    case DEVICE_CHOICE_GPU:
        return type == DEVICE_TYPE_GPU;
    case DEVICE_CHOICE_CPU:
        return type == DEVICE_TYPE_CPU;
    case DEVICE_CHOICE_ID:
        return request->device_id == runner_id(runner);
    default:
        return true;
    }
}

static void report_no_device(const struct request *request, struct error *err)
{
    if (request->device_choice == DEVICE_CHOICE_ID)
        error_format(err, ERROR_UNSUPPORTED, "there is no device %" PRId64 "; /v1/devices lists them",
                     request->device_id);
    else
        error_format(err, ERROR_UNSUPPORTED, "there is no %s device; /v1/devices lists them",
                     request->device_choice == DEVICE_CHOICE_GPU   ? "gpu"
                     : request->device_choice == DEVICE_CHOICE_CPU ? "cpu"
                                                                   : "other");
}

static double transfer_s(const struct job *job, const struct runner *runner)
{
    if (runner_target(runner)->caps.shares_host_memory)
        return 0;
    struct view reply = problem_reply_view(&job->problem);
    double bytes = (double)view_size_bytes(&reply);
    for (enum operand operand = OPERAND_A; operand < OPERAND_COUNT; operand++) {
        const struct blob *blob = job->problem.blobs[operand];
        if (blob && !(blob->copied_to & runner_bit(runner)))
            bytes += (double)blob->size_bytes * (blob->stored ? STORED_UPLOAD_SHARE : 1);
    }
    return 40e-6 + bytes / BUS_BYTES_PER_S;
}

static bool expected_finish_s(const struct job *job, struct runner *runner, double *finish_s, struct error *err)
{
    const struct engine_settings *settings = &job->engine->settings;
    const struct target *target = runner_target(runner);
    enum device_state state = runner_state(runner);
    double work_s;
    if (state == DEVICE_FAILED)
        return error_set(err, ERROR_UNAVAILABLE, "device %d, %s, has failed", runner_id(runner), target->caps.name);
    if (!plan_cache_estimate(runner_plans(runner), &job->problem, target, &work_s, err))
        return false;
    if (settings->max_flops <= 0 && work_s > settings->timeout_ms / 1e3)
        return error_set(
            err, ERROR_TOO_LARGE,
            "the job's %.3g operations would take about %.3g s on %s; max_flops allows what fits in timeout_ms=%g",
            problem_flops(&job->problem), work_s, target->caps.name, settings->timeout_ms);
    *finish_s = work_s + transfer_s(job, runner) + runner_wait_s(runner, work_s) +
                (state == DEVICE_STARTING ? STARTING_DELAY_S : 0);
    return true;
}

struct runner *placement_choose(const struct job *job, unsigned avoid, struct error *err)
{
    struct runner *best = NULL;
    double best_s = INFINITY;
    struct error refusal = {ERROR_NONE, ""};
    for (int i = 0; i < job->engine->runner_count; i++) {
        struct runner *runner = job->engine->runners[i];
        struct error reason;
        double finish_s;
        if ((avoid & runner_bit(runner)) || !is_allowed(&job->request, runner))
            continue;
        if (!expected_finish_s(job, runner, &finish_s, &reason)) {
            /* A device that could do this kind of job has the more telling reason. */
            if (refusal.code == ERROR_NONE || refusal.code == ERROR_UNSUPPORTED)
                refusal = reason;
        } else if (finish_s < best_s) {
            best = runner;
            best_s = finish_s;
        }
    }
    if (!best && refusal.code != ERROR_NONE)
        *err = refusal;
    else if (!best)
        report_no_device(&job->request, err);
    return best;
}

bool placement_check_memory(const struct job *job, int64_t more_bytes, struct error *err)
{
    int64_t need_bytes = saturating_add(job->held_bytes, more_bytes), limit_bytes = job->engine->settings.memory_bytes;
    return need_bytes <= limit_bytes ||
           error_set(err, ERROR_TOO_LARGE,
                     "the job needs %" PRId64
                     " bytes for its operands, result and working space but memory is %" PRId64,
                     need_bytes, limit_bytes);
}

static bool check_device_memory(const struct job *job, const struct runner *runner, struct error *err)
{
    static const char *const names[BUFFER_FIRST_SCRATCH] = {"a",           "b",          "c",         "the result",
                                                            "the indices", "the result", "the status"};
    const struct device_caps *caps = &runner_target(runner)->caps;
    for (int id = 0; id < job->solution.plan.buffer_count; id++) {
        int64_t size_bytes = workload_buffer_bytes(&job->workload, id);
        if (size_bytes > caps->max_alloc_bytes)
            return error_set(err, ERROR_DEVICE_LIMIT,
                             "%s takes %" PRId64 " bytes but max_alloc_bytes on %s is %" PRId64,
                             id < BUFFER_FIRST_SCRATCH ? names[id] : "a working copy", size_bytes, caps->name,
                             caps->max_alloc_bytes);
    }
    int64_t total_bytes = workload_device_bytes(&job->workload);
    return total_bytes <= runner_memory_bytes(runner) ||
           error_set(err, ERROR_DEVICE_LIMIT,
                     "the job needs %" PRId64 " bytes on %s, which has %" PRId64 " to give (device_memory)",
                     total_bytes, caps->name, runner_memory_bytes(runner));
}

static bool allocate_for_plan(struct job *job, const struct device_caps *caps, bool keeps_product, struct error *err)
{
    struct engine *engine = job->engine;
    const struct plan *plan = &job->solution.plan;
    int64_t product_bytes = keeps_product ? view_size_bytes(&job->problem.result) : 0;
    int64_t plan_bytes = plan->slice_count > 1 ? plan->launch_capacity * (int64_t)sizeof(struct launch) : 0;
    if (!placement_check_memory(
            job, product_bytes + plan_bytes + (caps->shares_host_memory ? plan_scratch_bytes(plan) : 0), err) ||
        (plan_bytes && !engine_reserve(engine, plan_bytes, err)))
        return false;
    job->reserved_bytes = plan_bytes;
    if (keeps_product &&
        !(job->workload.blobs[BUFFER_PRODUCT] = blob_allocate(&engine->allocator, (size_t)product_bytes, err)))
        return false;
    return workload_allocate(&job->workload, caps, &engine->allocator, err);
}

static bool plan_on(struct job *job, struct runner *runner, struct error *err)
{
    const struct problem *problem = &job->problem;
    bool keeps_product = job->request.verify && (problem->activation != ACTIVATION_NONE || problem->top_k);
    job_release_plan(job);
    if (!plan_cache_solve(runner_plans(runner), problem, runner_target(runner), keeps_product, &job->solution, err))
        return false;
    struct blob **blobs = job->workload.blobs;
    for (enum operand operand = OPERAND_A; operand < OPERAND_COUNT; operand++)
        blobs[BUFFER_A + operand] = blob_retain(problem->blobs[operand]);
    blobs[BUFFER_OUT] = blob_retain(job->outcome.result.blob);
    blobs[BUFFER_INDICES] = blob_retain(job->outcome.indices.blob);
    job->runner = runner;
    return check_device_memory(job, runner, err) &&
           allocate_for_plan(job, &runner_target(runner)->caps, keeps_product, err);
}

bool placement_plan(struct job *job, struct runner *runner, unsigned avoid, struct error *err)
{
    while (!plan_on(job, runner, err)) {
        struct error ignored;
        avoid |= runner_bit(runner);
        if (err->code != ERROR_DEVICE_LIMIT || !(runner = placement_choose(job, avoid, &ignored)))
            return false;
    }
    return true;
}

void placement_redo(struct job *job, unsigned avoid, const struct error *reason)
{
    struct error err;
    struct runner *runner = placement_choose(job, avoid, &err);
    if (runner && placement_plan(job, runner, avoid, &err))
        runner_submit(job->runner, job);
    else
        job_end(job, reason ? reason : &err);
}
