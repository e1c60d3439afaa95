#include "opencl/execution.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/lock.h"
#include "opencl/commands.h"
#include "opencl/pace.h"
#include "opencl/programs.h"

enum {
    SMALL_TRANSFER_BYTES = 1 << 20, /* below this, a hop between queues costs more than the overlap saves */
    /* On an idle device, kernels queued right behind their uploads start with no gap. Up to this size, such uploads
       delay a newly arrived task by much less than a slice. */
    LONE_UPLOAD_BYTES = 512 << 20,
};

/* Nothing is enqueued further ahead than a slice, since NVIDIA's driver reports a command as complete only after all
   earlier ones. */
struct execution {
    struct execution_setup setup;
    struct commands uploads, kernels, downloads; /* a transfer that keeps its place among the kernels counts as one */
    int next_launch, last_launch;                /* last_launch is the one most recently enqueued */
    struct pace pace;
    enum execution_stage stage;
    bool is_rerun;
    bool is_busy; /* commands may be in flight */
};

static cl_command_queue choose_queue(const struct execution *execution, enum queue_role role)
{
    const struct execution_setup *setup = &execution->setup;
    int64_t total_bytes = 0;
    for (int i = 0; i < setup->plan->buffer_count; i++) {
        /* Other jobs' kernels may be reading the first rows of a copy that grows, so no other queue may write it. */
        if (role == QUEUE_UPLOAD && setup->attachments[i].is_uploaded && setup->attachments[i].stale.count > 0)
            return execution->kernels.queue;
        if (role == QUEUE_UPLOAD ? setup->attachments[i].is_uploaded : setup->attachments[i].is_downloaded)
            total_bytes += setup->plan->buffers[i].size_bytes;
    }
    bool overlaps =
        total_bytes > (role == QUEUE_UPLOAD && setup->is_alone ? LONE_UPLOAD_BYTES : SMALL_TRANSFER_BYTES) &&
        !setup->is_aside && !setup->context->caps.shares_host_memory;
    return overlaps ? setup->context->queues[role] : execution->kernels.queue;
}

static void CL_CALLBACK on_complete(cl_event event, cl_int status, void *context)
{
    (void)event, (void)status;
    struct waker *waker = context;
    waker->wake(waker->context);
    waker->pending--;
}

static bool submit(struct execution *execution, const struct commands *commands, struct error *err)
{
    struct waker *waker = execution->setup.waker;
    if (waker && commands->last) {
        waker->pending++;
        if (!OPENCL_CALL(err, clSetEventCallback, commands->last, CL_COMPLETE, on_complete, waker)) {
            waker->pending--;
            return false;
        }
    }
    return OPENCL_CALL(err, clFlush, commands->queue);
}

static bool has_slices_left(const struct execution *execution)
{
    return execution->next_launch < execution->setup.plan->launch_count;
}

/* Moves on to the next launch that must run. Returns true if that is in another slice, or if there is none. */
static bool pass_skipped_launches(struct execution *execution)
{
    bool crosses_slices = false;
    for (; has_slices_left(execution); execution->next_launch++) {
        const struct launch *launch = &execution->setup.plan->launches[execution->next_launch];
        crosses_slices |= launch->begins_slice;
        if (launch->fills < 0 || !(execution->is_rerun || execution->setup.attachments[launch->fills].is_skipped))
            return crosses_slices;
    }
    return true;
}

static bool enqueue_uploads(struct execution *execution, struct error *err)
{
    struct commands *uploads = &execution->uploads;
    const struct execution_setup *setup = &execution->setup;
    uploads->queue = choose_queue(execution, QUEUE_UPLOAD);
    for (int i = 0; i < setup->plan->buffer_count; i++) {
        const struct attachment *attachment = &setup->attachments[i];
        execution->is_busy |= attachment->is_uploaded;
        if (attachment->is_uploaded && !commands_upload(uploads, setup->plan->buffers[i].range, attachment, err))
            return false;
    }
    if (uploads->queue == execution->kernels.queue)
        return true;
    execution->stage = EXECUTION_UPLOADING;
    return submit(execution, uploads, err);
}

/* They follow the last slice's launches, and any tiles' results. */
static bool enqueue_downloads(struct execution *execution, struct error *err)
{
    struct commands *downloads = &execution->downloads, *kernels = &execution->kernels;
    const struct execution_setup *setup = &execution->setup;
    downloads->queue = downloads->queue ? downloads->queue : choose_queue(execution, QUEUE_DOWNLOAD);
    bool waits = downloads->queue != kernels->queue;
    if (waits && !submit(execution, kernels, err))
        return false;
    for (int i = 0; i < setup->plan->buffer_count; i++)
        if (setup->attachments[i].is_downloaded &&
            !commands_download(downloads, range_of_bytes(0, setup->plan->buffers[i].size_bytes), &setup->attachments[i],
                               waits ? kernels->last : NULL, err))
            return false;
    return submit(execution, downloads->last ? downloads : kernels, err);
}

/* The kernels are flushed first, since a driver may move pageable memory inside the call. */
static bool enqueue_transfer(struct execution *execution, const struct launch *launch, struct error *err)
{
    const struct execution_setup *setup = &execution->setup;
    const struct transfer *transfer = &launch->transfer;
    const struct attachment slot = {setup->attachments[launch->args[0].buffer].memory,
                                    .host = setup->attachments[transfer->home].host + transfer->range.offset_bytes};
    struct commands *kernels = &execution->kernels, *commands = kernels;
    if (transfer->overlaps && !setup->context->caps.shares_host_memory) {
        commands = transfer->is_download ? &execution->downloads : &execution->uploads;
        commands->queue = setup->context->queues[transfer->is_download ? QUEUE_DOWNLOAD : QUEUE_UPLOAD];
    }
    return OPENCL_CALL(err, clFlush, kernels->queue) &&
           (transfer->is_download ? commands_download(commands, transfer->range, &slot, kernels->last, err)
                                  : commands_upload(commands, transfer->range, &slot, err)) &&
           submit(execution, commands, err);
}

static cl_mem memory_of(const struct execution_setup *setup, int buffer)
{
    if (buffer == LAUNCH_ARRIVALS)
        return setup->context->arrivals[setup->is_aside];
    return buffer < 0 ? NULL : setup->attachments[buffer].memory;
}

static bool set_arguments(const struct execution *execution, cl_kernel kernel, const struct launch *launch,
                          cl_mem pause, struct error *err)
{
    for (int i = 0; i < launch->arg_count; i++) {
        const struct launch_arg *arg = &launch->args[i];
        cl_mem memory = arg->buffer == LAUNCH_PAUSE ? pause : memory_of(&execution->setup, arg->buffer);
        cl_int status = arg->size_bytes ? clSetKernelArg(kernel, i, arg->size_bytes, launch->values + arg->offset_bytes)
                                        : clSetKernelArg(kernel, i, sizeof(cl_mem), (const void *)&memory);
        if (!opencl_check(status, "clSetKernelArg", err))
            return false;
    }
    return true;
}

/* Only a job's first kernel and each burst's last get an event. A timestamp between two kernels delays the second. */
static bool enqueue_launch(struct execution *execution, const struct launch *launch, const struct portion *portion,
                           struct error *err)
{
    struct context *context = execution->setup.context;
    const struct compiled_kernel *kernel = programs_kernel(context, execution->setup.plan, launch, err);
    if (!kernel)
        return false;
    size_t global[3], local[3];
    for (int axis = 0; axis < 3; axis++) {
        local[axis] = (size_t)launch->group_size[axis];
        global[axis] = local[axis] * (size_t)(axis == 0 ? portion->group_count : launch->groups[axis]);
    }
    const size_t offset[3] = {local[0] * (size_t)portion->first_group};
    bool may_be_last = portion->ends_burst || !execution->setup.plan->launches[execution->next_launch].kernel;
    struct commands *kernels = &execution->kernels;
    LOCK_SCOPE(&context->lock);
    return set_arguments(execution, kernel->handle, launch, portion->pause, err) &&
           COMMANDS_ENQUEUE(kernels, err, clEnqueueNDRangeKernel, kernel->handle, 3, offset[0] ? offset : NULL, global,
                            local, 0, NULL, may_be_last || !kernels->first ? &kernels->added : NULL);
}

/* Without pacing, a burst is a whole slice. */
static bool enqueue_burst(struct execution *execution, struct error *err)
{
    pass_skipped_launches(execution);
    bool is_paced = execution->setup.context->caps.type == DEVICE_TYPE_CPU && !execution->setup.is_aside;
    pace_begin_burst(&execution->pace);
    for (struct portion portion = {0}; !portion.ends_burst;) {
        int index = execution->last_launch = execution->next_launch++;
        const struct launch *launch = &execution->setup.plan->launches[index];
        bool ends_slice = pass_skipped_launches(execution);
        portion = (struct portion){.group_count = launch->groups[0], .ends_burst = ends_slice, .ends_launch = true};
        if (launch->kernel && is_paced &&
            !pace_portion(&execution->pace, execution->setup.context, launch, &portion, err))
            return false;
        if (!(launch->kernel ? enqueue_launch(execution, launch, &portion, err)
                             : enqueue_transfer(execution, launch, err)))
            return false;
        if (!portion.ends_launch)
            execution->next_launch = index;
    }
    return true;
}

bool execution_advance(struct execution *execution, struct error *err)
{
    execution->is_busy = true;
    bool enqueued = enqueue_burst(execution, err) &&
                    (has_slices_left(execution) || execution->is_rerun ? submit(execution, &execution->kernels, err)
                                                                       : enqueue_downloads(execution, err));
    execution->stage = enqueued ? EXECUTION_COMPUTING : EXECUTION_FAILED;
    return enqueued;
}

struct execution *execution_start(const struct execution_setup *setup, struct error *err)
{
    const struct plan *plan = setup->plan;
    for (const struct launch *launch = plan->launches; launch < plan->launches + plan->launch_count; launch++)
        if (launch->kernel && !(launch->fills >= 0 && setup->attachments[launch->fills].is_skipped) &&
            !programs_kernel(setup->context, plan, launch, err))
            return NULL;
    struct execution *execution = allocate_zeroed(sizeof *execution, err);
    if (!execution)
        return NULL;
    *execution =
        (struct execution){.setup = *setup,
                           .stage = EXECUTION_BETWEEN_SLICES,
                           .kernels.queue = setup->context->queues[setup->is_aside ? QUEUE_ASIDE : QUEUE_COMPUTE]};
    setup->context->counters->program_hits += setup->is_aside ? 0 : setup->plan->program_count;
    if (!enqueue_uploads(execution, err)) {
        execution_destroy(execution);
        return NULL;
    }
    return execution;
}

static cl_int stage_progress(const struct execution *execution, struct error *err)
{
    cl_int progress = CL_COMPLETE;
    if (execution->stage != EXECUTION_DOWNLOADING)
        progress = commands_progress(&execution->uploads, "an upload", err);
    if (progress == CL_COMPLETE && execution->stage == EXECUTION_COMPUTING)
        progress = commands_progress(&execution->kernels, "a kernel", err);
    if (progress == CL_COMPLETE && (execution->stage == EXECUTION_DOWNLOADING || has_slices_left(execution)))
        progress = commands_progress(&execution->downloads, "a download", err);
    /* OpenCL shows one queue's writes to another only after a synchronization point, and polling is not one. */
    if (progress == CL_COMPLETE && execution->uploads.last && execution->uploads.queue != execution->kernels.queue &&
        !opencl_check(clWaitForEvents(1, &execution->uploads.last), "clWaitForEvents", err))
        return CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
    return progress;
}

/* Downloads are enqueued behind the last launch in the hope that it does not pause, and again if it does. */
static enum execution_stage end_stage(struct execution *execution)
{
    bool has_downloads = execution->stage == EXECUTION_COMPUTING && !has_slices_left(execution);
    if (execution->stage == EXECUTION_COMPUTING && pace_end_burst(&execution->pace))
        execution->next_launch = execution->last_launch;
    if (has_downloads)
        return EXECUTION_DOWNLOADING;
    if (!has_slices_left(execution))
        return EXECUTION_DONE;
    if (execution->stage == EXECUTION_DOWNLOADING)
        commands_release(&execution->downloads);
    return EXECUTION_BETWEEN_SLICES;
}

enum execution_stage execution_poll(struct execution *execution, struct error *err)
{
    while (execution->stage < EXECUTION_BETWEEN_SLICES) {
        cl_int progress = stage_progress(execution, err);
        if (progress > 0) {
            pace_watch(&execution->pace);
            break;
        }
        execution->stage = progress < 0 ? EXECUTION_FAILED : end_stage(execution);
        execution->is_busy = execution->stage != EXECUTION_BETWEEN_SLICES && execution->stage != EXECUTION_DONE;
    }
    return execution->stage;
}

bool execution_has_uploaded(const struct execution *execution)
{
    return !execution->is_busy;
}

void execution_rewind(struct execution *execution)
{
    commands_release(&execution->kernels);
    execution->next_launch = 0;
    execution->stage = EXECUTION_BETWEEN_SLICES;
    execution->is_rerun = true;
}

double execution_add_timings(const struct execution *execution, double timings_ms[PHASE_COUNT])
{
    /* COMMAND_END would leave out the child kernels of a device-side enqueue. */
    cl_profiling_info end_name =
        execution->setup.context->device_queue ? CL_PROFILING_COMMAND_COMPLETE : CL_PROFILING_COMMAND_END;
    double kernel_ms = commands_span_ms(&execution->kernels, end_name);
    timings_ms[PHASE_UPLOAD] += commands_span_ms(&execution->uploads, CL_PROFILING_COMMAND_END);
    timings_ms[PHASE_KERNEL] += kernel_ms;
    timings_ms[PHASE_DOWNLOAD] += commands_span_ms(&execution->downloads, CL_PROFILING_COMMAND_END);
    return kernel_ms;
}

void execution_destroy(struct execution *execution)
{
    if (!execution)
        return;
    pace_ask_to_pause(&execution->pace);
    struct commands *kinds[] = {&execution->uploads, &execution->kernels, &execution->downloads};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        /* It tries twice, because freeing memory under a running command would corrupt whatever gets it next. */
        if (execution->is_busy && kinds[i]->queue && clFinish(kinds[i]->queue) != CL_SUCCESS)
            clFinish(kinds[i]->queue);
        commands_release(kinds[i]);
    }
    pace_release(&execution->pace);
    free(execution);
}
