#include "engine/placement.h"

#include <inttypes.h>
#include <math.h>

#include "array/convert.h"
#include "base/arith.h"
#include "engine/account.h"

/* Uploading a stored matrix serves later jobs too, so this job is charged only a part of the cost. */
#define STORED_UPLOAD_SHARE 0.1
/* A starting device is penalised, but not so much that large work goes to a much slower one. */
#define STARTING_DELAY_S 0.01

static bool is_allowed(const struct request *request, const struct device *device)
{
    enum device_type type = device_caps(device)->type;
    switch (request->device_choice) {
    case DEVICE_CHOICE_GPU:
        return type == DEVICE_TYPE_GPU;
    case DEVICE_CHOICE_CPU:
        return type == DEVICE_TYPE_CPU;
    case DEVICE_CHOICE_ID:
        return request->device_id == device_id(device);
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

static struct planning planning_of(const struct job *job, bool is_frugal)
{
    return (struct planning){job->request.graph.problems, job->request.graph.problem_count, is_frugal, job->may_stream};
}

bool placement_is_elsewhere(const struct value *value, const struct device *device)
{
    return value->origin == ORIGIN_STORED && value->view.blob->keeper && !device_keeps(device, value->view.blob);
}

/* How much of a value would cross this device's bus. */
static double moved_share(const struct value *value, struct device *device)
{
    if (value->origin == ORIGIN_COMPUTED)
        return value->is_output && !value->stays;
    if (value->origin == ORIGIN_STORED)
        return device_has_copy(device, value->view.blob) ? 0 : STORED_UPLOAD_SHARE;
    return 1;
}

static double transfer_s(const struct graph *graph, struct device *device)
{
    bool has_bus = !device_caps(device)->shares_host_memory;
    double bytes = 0, stored_bytes = 0;
    for (const struct value *value = graph->values; value < graph->values + graph->value_count; value++) {
        double size_bytes = (double)view_converted_bytes(&value->view, value->view.dtype);
        bytes += size_bytes * ((has_bus ? moved_share(value, device) : 0) + placement_is_elsewhere(value, device));
        stored_bytes += has_bus && value->origin == ORIGIN_STORED ? size_bytes : 0;
    }
    /* What cannot stay on the device moves for every job. */
    bytes += fmax(0, stored_bytes - (double)caps_usable_bytes(device_caps(device)));
    return (has_bus ? 40e-6 : 0) + bytes / caps_rate_per_s(device_caps(device), RATE_BUS);
}

/* f16 and f64 are safe: a subnormal f16 is a normal f32, and OpenCL allows no device to flush f64. */
static bool needs_f32_subnormals(const struct graph *graph)
{
    const unsigned dtypes = DTYPE_BIT(DTYPE_BF16) | DTYPE_BIT(DTYPE_F32) | DTYPE_BIT(DTYPE_C64);
    for (const struct step *step = graph->steps; step < graph->steps + graph->step_count; step++)
        if (step->method.precision == PRECISION_IEEE && (DTYPE_BIT(step->dtype) & dtypes))
            return true;
    return false;
}

static bool expected_finish_s(const struct job *job, struct device *device, double *finish_s, struct error *err)
{
    const struct engine_settings *settings = &job->engine->settings;
    enum device_state state = device_state(device);
    struct planning planning = planning_of(job, false);
    double work_s;
    if (state == DEVICE_FAILED)
        return error_set(err, ERROR_UNAVAILABLE, "device %d, %s, has failed", device_id(device),
                         device_caps(device)->name);
    if (device_caps(device)->flushes_f32_subnormals && needs_f32_subnormals(&job->request.graph))
        return error_set(err, ERROR_UNSUPPORTED,
                         "%s takes subnormal f32 numbers for zero, which precision=ieee rules out",
                         device_caps(device)->name);
    if (!plan_cache_estimate(device_plans(device), &planning, device_target(device), &work_s, err))
        return false;
    if (settings->max_flops <= 0 && work_s > settings->timeout_ms / 1e3)
        return error_set(
            err, ERROR_TOO_LARGE,
            "the job's %.3g operations would take about %.3g s on %s; max_flops allows what fits in timeout_ms=%g",
            graph_flops(&job->request.graph), work_s, device_caps(device)->name, settings->timeout_ms);
    *finish_s = work_s + transfer_s(&job->request.graph, device) + device_wait_s(device, work_s) +
                (state == DEVICE_STARTING ? STARTING_DELAY_S : 0);
    return true;
}

static struct device *choose(const struct job *job, unsigned avoided, struct error *err)
{
    struct device *best = NULL;
    double best_s = INFINITY;
    struct error refusal = {0};
    for (int i = 0; i < job->engine->device_count; i++) {
        struct device *device = job->engine->devices[i];
        struct error reason;
        double finish_s;
        if ((avoided & placement_bit(device)) || !is_allowed(&job->request, device))
            continue;
        if (!expected_finish_s(job, device, &finish_s, &reason)) {
            /* Prefer the reason of a device that supports this kind of job, which is more useful. */
            if (refusal.code == ERROR_NONE || refusal.code == ERROR_UNSUPPORTED)
                refusal = reason;
        } else if (finish_s < best_s) {
            best = device;
            best_s = finish_s;
        }
    }
    if (!best && refusal.code != ERROR_NONE)
        *err = refusal;
    else if (!best)
        report_no_device(&job->request, err);
    return best;
}

/* The host memory of the plan itself. That of one slice and one problem is too small to count. */
static int64_t own_bytes(const struct job *job, const struct solution *solution)
{
    const struct graph *graph = &job->request.graph;
    bool is_small = solution->plan.slice_count <= 1 && graph->problem_count <= 1;
    return is_small ? 0 : solution_bytes(solution) + graph->problem_count * (int64_t)sizeof *graph->problems;
}

static bool check_host_memory(const struct job *job, const struct solution *solution, const struct device *device,
                              struct error *err)
{
    unsigned roles = plan_roles_in_host(device_caps(device));
    int64_t more_bytes = saturating_add(own_bytes(job, solution), plan_bytes(&solution->plan, roles));
    return account_could_ever_hold(&job->account, saturating_add(job->held_bytes, more_bytes), err);
}

static bool plan_on(struct job *job, struct device *device, bool is_frugal, struct error *err)
{
    struct planning planning = planning_of(job, is_frugal);
    job_release_plan(job);
    job->solution = plan_cache_solve(device_plans(device), &planning, device_target(device), err);
    if (!job->solution || !check_host_memory(job, job->solution, device, err))
        return false;
    /* A caller who names the device is promised the same bits every time. */
    struct solution *interim = job->request.device_choice == DEVICE_CHOICE_ID
                                   ? NULL
                                   : device_interim_solution(device, &planning, job->solution);
    bool takes_interim = interim && check_host_memory(job, interim, device, &(struct error){0});
    solution_release(takes_interim ? job->solution : interim);
    job->solution = takes_interim ? interim : job->solution;
    return true;
}

/* Plans a job that long tasks have crowded out for half of the room that they leave, so that small jobs still fit. A
   power of two makes the same tiles recur. It then shares the device's time with them, so it must be quick enough. */
static bool fit_beside_long_tasks(struct job *job, struct device *device)
{
    const struct crowding *crowding = &job->task.crowding;
    if (job->task.end != TASK_CROWDED || crowding->room_bytes < 2)
        return false;
    struct planning planning = planning_of(job, false);
    struct target smaller;
    target_shrink(&smaller, device_target(device), (int64_t)1 << (ilogb((double)crowding->room_bytes) - 1));
    job_release_plan(job);
    job->solution = planner_solve(&planning, &smaller, &(struct error){0});
    return job->solution && 2 * job->solution->estimate_s < crowding->left_s &&
           check_host_memory(job, job->solution, device, &(struct error){0});
}

/* A frugal plan needs less of the host's memory on a device that shares it. */
static bool fit_on(struct job *job, struct device *device, struct error *err)
{
    return fit_beside_long_tasks(job, device) || plan_on(job, device, false, err) ||
           (job->solution && (job->solution->plan.derived_count > 0 || job->solution->has_shortcut) &&
            plan_on(job, device, true, err));
}

bool placement_plan(struct job *job, struct error *err)
{
    unsigned avoided = job->avoided_devices;
    struct device *device = choose(job, avoided, err);
    if (!device || !account_could_ever_hold(&job->account, job->held_bytes, err))
        return false;
    while (!fit_on(job, device, err)) {
        avoided |= placement_bit(device);
        if (err->code == ERROR_OVERLOADED || !(device = choose(job, avoided, &(struct error){0})))
            return false;
    }
    job->device = device;
    return true;
}

static struct binding binding_of(const struct graph *graph, const struct plan_buffer *buffer)
{
    const struct value *value = &graph->values[buffer->value];
    /* An earlier run may have left it on a device that then failed. */
    if (value->origin == ORIGIN_COMPUTED)
        value->view.blob->keeper = NULL;
    if (buffer->role != BUFFER_OUTPUT)
        return (struct binding){.blob = blob_retain(value->view.blob), .is_kept = value->origin == ORIGIN_STORED};
    return (struct binding){
        .blob = blob_retain(value->view.blob), .is_kept = value->is_to_be_stored, .stays = value->stays};
}

static bool bind_buffers(struct job *job, struct error *err)
{
    const struct plan *plan = &job->solution->plan;
    if (job->request.compiles_in_background && !device_has_compiled(job->device, job->solution))
        return error_set(err, ERROR_NOT_READY,
                         "this job's kernels are being compiled for %s; try again in a few seconds",
                         device_caps(job->device)->name);
    if (!task_init(&job->task, plan, err))
        return false;
    job->task.solution = job->solution;
    for (int i = 0; i < plan->buffer_count; i++) {
        const struct plan_buffer *buffer = &plan->buffers[i];
        if (buffer->size_bytes > 0 && buffer->role != BUFFER_SCRATCH && buffer->role != BUFFER_STATUS &&
            buffer->role != BUFFER_SPILLED)
            job->task.bindings[i] = binding_of(&job->request.graph, buffer);
        if (job->task.bindings[i].stays)
            memory_forgo_pinning(job->engine->memory, job->task.bindings[i].blob);
    }
    int64_t size_bytes = own_bytes(job, job->solution);
    if (!device_allocate_for(job->device, &job->task, &job->account.allocator, err) ||
        (size_bytes && !account_reserve(&job->account, size_bytes, err)))
        return false;
    job->reserved_bytes = size_bytes;
    placement_disown_copies(job);
    return true;
}

bool placement_bind(struct job *job, struct error *err)
{
    bool has_same_bits = job->solution->is_row_wise && job->request.graph.problem_count == 1;
    if (job->solution->skips_left > 0 && (has_same_bits || job->request.device_choice != DEVICE_CHOICE_ID)) {
        job->solution->skips_left--;
        graph_make_cautious(&job->request.graph);
        if (!plan_on(job, job->device, false, err))
            return false;
    }
    return bind_buffers(job, err) || (err->code == ERROR_OVERLOADED && job->solution->has_shortcut &&
                                      plan_on(job, job->device, true, err) && bind_buffers(job, err));
}

void placement_disown_copies(const struct job *job)
{
    const struct task *task = &job->task;
    for (const struct binding *binding = task->bindings; binding < task->bindings + task->plan->buffer_count; binding++)
        if (binding->working && binding->is_kept)
            memory_disown(job->engine->memory, binding->working);
}
