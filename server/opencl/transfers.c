#include "opencl/transfers.h"

#include "base/arith.h"

static cl_event *next_event(const struct transfers *transfers)
{
    return &transfers->events[transfers->count];
}

static bool count_event(struct transfers *transfers, cl_int status, const char *call, struct error *err)
{
    transfers->count += status == CL_SUCCESS;
    return opencl_check(status, call, err);
}

static bool upload_runs(struct transfers *transfers, struct range range, const struct attachment *to, struct error *err)
{
    const size_t origin[3] = {0}, region[3] = {(size_t)range.run_bytes, (size_t)range.run_count, 1};
    size_t pitch_bytes = (size_t)range.pitch_bytes;
    if (!to->nearby.memory)
        return count_event(transfers,
                           clEnqueueWriteBufferRect(transfers->queue, to->memory, CL_FALSE, origin, origin, region, 0,
                                                    0, pitch_bytes, 0, to->host, 0, NULL, next_event(transfers)),
                           "clEnqueueWriteBufferRect", err);
    const size_t from[3] = {(size_t)(range.offset_bytes - to->nearby.offset_bytes)};
    return count_event(transfers,
                       clEnqueueCopyBufferRect(transfers->queue, to->nearby.memory, to->memory, from, origin, region,
                                               pitch_bytes, 0, 0, 0, 0, NULL, next_event(transfers)),
                       "clEnqueueCopyBufferRect", err);
}

/* The queue is in order, so the first and the last tell of all. */
static bool upload_stale_bytes(struct transfers *transfers, const struct attachment *to, struct error *err)
{
    for (int i = 0; i < to->stale.count; i++) {
        struct interval bytes = to->stale.at[i];
        cl_event *event = i == 0 || i == to->stale.count - 1 ? next_event(transfers) : NULL;
        cl_int status = clEnqueueWriteBuffer(transfers->queue, to->memory, CL_FALSE, (size_t)bytes.first,
                                             (size_t)(bytes.end - bytes.first), to->host + bytes.first, 0, NULL, event);
        transfers->count += event && status == CL_SUCCESS;
        if (!opencl_check(status, "clEnqueueWriteBuffer", err))
            return false;
    }
    return true;
}

bool transfers_upload(struct transfers *transfers, const struct plan_buffer *buffer,
                      const struct attachment *attachment, struct error *err)
{
    struct range range = buffer->range;
    if (attachment->stale.count > 0)
        return upload_stale_bytes(transfers, attachment, err);
    if (range.run_count > 1)
        return upload_runs(transfers, range, attachment, err);
    const struct nearby *nearby = &attachment->nearby;
    int64_t from_bytes = range.offset_bytes - nearby->offset_bytes;
    int64_t copied_bytes = nearby->memory ? min_i64(buffer->size_bytes, nearby->size_bytes - from_bytes) : 0;
    if (copied_bytes > 0 &&
        !count_event(transfers,
                     clEnqueueCopyBuffer(transfers->queue, nearby->memory, attachment->memory, (size_t)from_bytes, 0,
                                         (size_t)copied_bytes, 0, NULL, next_event(transfers)),
                     "clEnqueueCopyBuffer", err))
        return false;
    return copied_bytes == buffer->size_bytes ||
           count_event(transfers,
                       clEnqueueWriteBuffer(transfers->queue, attachment->memory, CL_FALSE, (size_t)copied_bytes,
                                            (size_t)(buffer->size_bytes - copied_bytes),
                                            attachment->host + copied_bytes, 0, NULL, next_event(transfers)),
                       "clEnqueueWriteBuffer", err);
}

bool transfers_download(struct transfers *transfers, const struct plan_buffer *buffer,
                        const struct attachment *attachment, cl_event after, struct error *err)
{
    return count_event(transfers,
                       clEnqueueReadBuffer(transfers->queue, attachment->memory, CL_FALSE, 0,
                                           (size_t)buffer->size_bytes, attachment->host, after != NULL,
                                           after ? &after : NULL, next_event(transfers)),
                       "clEnqueueReadBuffer", err);
}

void transfers_release(const struct transfers *transfers)
{
    for (int i = 0; i < transfers->count; i++)
        clReleaseEvent(transfers->events[i]);
}

int stream_last_buffer_needed(const struct plan *plan, int first_launch)
{
    int64_t last = 0;
    for (int i = first_launch; i < plan->launch_count; i++) {
        const struct launch *launch = &plan->launches[i];
        if (i > first_launch && launch->begins_slice)
            return (int)last;
        for (int arg = 0; arg < launch->arg_count; arg++)
            last = max_i64(last, launch->args[arg].buffer);
    }
    return plan->buffer_count - 1;
}

/* A buffer that no launch uses counts as used by the last. */
static int last_use(const struct plan *plan, int buffer)
{
    for (int i = plan->launch_count - 1; i >= 0; i--)
        for (int arg = 0; arg < plan->launches[i].arg_count; arg++)
            if (plan->launches[i].args[arg].buffer == buffer)
                return i;
    return plan->launch_count - 1;
}

bool stream_finishes_buffer(const struct plan *plan, int buffer, int first_launch, int end_launch)
{
    int last = last_use(plan, buffer);
    return first_launch <= last && last < end_launch;
}
