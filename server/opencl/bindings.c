#include "opencl/bindings.h"

#include <string.h>

#include "base/arith.h"
#include "opencl/programs.h"

bool workload_allocate(struct workload *workload, const struct device_caps *caps, struct allocator *allocator,
                       struct error *err)
{
    const struct plan *plan = workload->plan;
    if (plan_uses_buffer(plan, BUFFER_STATUS)) {
        if (!(workload->blobs[BUFFER_STATUS] = blob_allocate(allocator, sizeof(int32_t), err)))
            return false;
        memset(workload->blobs[BUFFER_STATUS]->data, 0, sizeof(int32_t));
    }
    for (int id = BUFFER_FIRST_SCRATCH; caps->shares_host_memory && id < plan->buffer_count; id++)
        if (!(workload->blobs[id] = blob_allocate(allocator, (size_t)plan->buffer_bytes[id], err)))
            return false;
    return true;
}

void workload_release(struct workload *workload)
{
    for (int id = 0; id < PLAN_MAX_BUFFERS; id++) {
        blob_release(workload->blobs[id]);
        workload->blobs[id] = NULL;
    }
}

int64_t workload_buffer_bytes(const struct workload *workload, int id)
{
    return workload->blobs[id] ? (int64_t)workload->blobs[id]->size_bytes : workload->plan->buffer_bytes[id];
}

int64_t workload_device_bytes(const struct workload *workload)
{
    int64_t total_bytes = 0;
    for (int id = 0; id < workload->plan->buffer_count; id++)
        total_bytes = saturating_add(total_bytes, workload_buffer_bytes(workload, id));
    return total_bytes;
}

int workload_status(const struct workload *workload)
{
    const struct blob *status = workload->blobs[BUFFER_STATUS];
    return status ? *(const int32_t *)status->data : PLAN_STATUS_OK;
}

static int buffer_argument(const struct launch *launch, int position)
{
    for (int arg = 0; arg < launch->arg_count; arg++)
        if (launch->args[arg].buffer >= 0 && position-- == 0)
            return launch->args[arg].buffer;
    return BUFFER_OUT;
}

static struct blob *stored_operand(const struct workload *workload, int id)
{
    struct blob *blob = id <= BUFFER_C ? workload->blobs[id] : NULL;
    return blob && blob->stored ? blob : NULL;
}

/* The stored blob that this launch packs, if its output can be kept. A plan of several slices reuses its scratch. */
static struct blob *packed_source(struct device *device, const struct workload *workload, const struct launch *launch,
                                  struct packing *packing)
{
    if (!launch->is_pack || workload->plan->slice_count > 1 || buffer_argument(launch, 1) < BUFFER_FIRST_SCRATCH)
        return NULL;
    struct blob *source = stored_operand(workload, buffer_argument(launch, 0));
    if (!source)
        return NULL;
    struct error ignored;
    *packing = (struct packing){programs_kernel(device, workload->plan, launch, &ignored), *launch};
    return packing->kernel ? source : NULL;
}

static void take_residents(struct bindings *bindings, struct device *device, struct buffers *buffers,
                           const struct workload *workload)
{
    for (int id = BUFFER_A; id <= BUFFER_C && !device_caps(device)->shares_host_memory; id++)
        if (stored_operand(workload, id))
            bindings->buffers[id] = buffers_take_resident(buffers, workload->blobs[id], NULL);
    for (int i = 0; i < workload->plan->launch_count; i++) {
        const struct launch *launch = &workload->plan->launches[i];
        struct packing packing;
        struct blob *source = packed_source(device, workload, launch, &packing);
        if (source)
            bindings->buffers[buffer_argument(launch, 1)] = buffers_take_resident(buffers, source, &packing);
    }
}

int64_t bindings_need_bytes(struct buffers *buffers, const struct workload *workload)
{
    int64_t need_bytes = workload_device_bytes(workload);
    for (int id = BUFFER_A; id <= BUFFER_C; id++)
        if (stored_operand(workload, id) && buffers_copy_is_in_use(buffers, workload->blobs[id]))
            need_bytes -= workload_buffer_bytes(workload, id);
    return need_bytes;
}

bool bindings_acquire(struct bindings *bindings, struct device *device, struct buffers *buffers,
                      const struct workload *workload, struct error *err)
{
    *bindings = (struct bindings){0};
    take_residents(bindings, device, buffers, workload);
    for (int id = 0; id < workload->plan->buffer_count; id++) {
        int64_t size_bytes = workload_buffer_bytes(workload, id);
        bindings->is_filled[id] = bindings->buffers[id] != NULL;
        if (size_bytes > 0 && !bindings->is_filled[id] &&
            !(bindings->buffers[id] = buffers_take(buffers, size_bytes, workload->blobs[id], err)))
            return false;
    }
    return true;
}

bool bindings_can_skip(const struct bindings *bindings, const struct launch *launch)
{
    return launch->is_pack && bindings->is_filled[buffer_argument(launch, 1)];
}

void bindings_keep_uploads(struct bindings *bindings, struct device *device, struct buffers *buffers,
                           const struct workload *workload)
{
    for (int id = BUFFER_A; id <= BUFFER_C && !device_caps(device)->shares_host_memory; id++)
        if (stored_operand(workload, id) && bindings->buffers[id])
            buffers_make_resident(buffers, bindings->buffers[id], workload->blobs[id], NULL);
}

void bindings_keep_copies(struct bindings *bindings, struct device *device, struct buffers *buffers,
                          const struct workload *workload)
{
    bindings_keep_uploads(bindings, device, buffers, workload);
    for (int i = 0; i < workload->plan->launch_count; i++) {
        const struct launch *launch = &workload->plan->launches[i];
        struct packing packing;
        struct blob *source = packed_source(device, workload, launch, &packing);
        if (source)
            buffers_make_resident(buffers, bindings->buffers[buffer_argument(launch, 1)], source, &packing);
    }
}

void bindings_release(struct bindings *bindings, struct buffers *buffers)
{
    for (int id = 0; id < PLAN_MAX_BUFFERS; id++)
        buffers_give_back(buffers, bindings->buffers[id]);
    *bindings = (struct bindings){0};
}
