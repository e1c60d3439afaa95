/* A device's context and queues. */
#include "opencl/context.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/blob.h"
#include "base/log.h"
#include "opencl/inside.h"
#include "opencl/programs.h"

/* Intel's GPUs use host memory in place only if it is whole cache lines. A blob's padding completes the last line. */
enum { LINE_BYTES = 64 };

static bool create_queues(struct context *context, struct error *err)
{
    cl_int status;
    /* This is the 1.2 call, because a 1.2 driver has no entry for the newer one and the ICD loader would crash. */
    for (int role = 0; role < QUEUE_COUNT; role++) {
        context->queues[role] = clCreateCommandQueue(context->handle, context->id, CL_QUEUE_PROFILING_ENABLE, &status);
        if (!opencl_check(status, "clCreateCommandQueue", err))
            return false;
    }
    /* PoCL ends the process if it is asked for a queue that it does not offer. */
    if (!context->caps.has_device_queue)
        return true;
    const cl_queue_properties on_device[] = {
        CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT,
        0};
    context->device_queue = clCreateCommandQueueWithProperties(context->handle, context->id, on_device, &status);
    return opencl_check(status, "clCreateCommandQueueWithProperties", err);
}

static bool create_arrivals(struct context *context, struct error *err)
{
    static cl_uint zeros[LAUNCH_ARRIVAL_COUNT];
    cl_int status = CL_SUCCESS;
    for (size_t i = 0; i < COUNT_OF(context->arrivals) && context->caps.nvidia_capability && status == CL_SUCCESS; i++)
        context->arrivals[i] = clCreateBuffer(context->handle, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, &status);
    return opencl_check(status, "clCreateBuffer", err);
}

struct context *context_open(const struct device_handle *handle, const char *cache_dir,
                             struct device_counters *counters, struct error *err)
{
    struct context *context = allocate_zeroed(sizeof *context, err);
    if (!context)
        return NULL;
    *context = (struct context){.id = handle->id,
                                .caps = handle->caps,
                                .cache_dir = cache_dir,
                                .counters = counters,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .program_settled = PTHREAD_COND_INITIALIZER};
    cl_int status;
    context->handle = clCreateContext(NULL, 1, &context->id, NULL, NULL, &status);
    if (!opencl_check(status, "clCreateContext", err) || !create_queues(context, err) ||
        !create_arrivals(context, err)) {
        context_close(context);
        return NULL;
    }
    return context;
}

void context_close(struct context *context)
{
    if (!context)
        return;
    compile_apart_stop_idle(&context->children, 0);
    programs_release(context);
    for (int role = 0; role < QUEUE_COUNT; role++)
        if (context->queues[role])
            clReleaseCommandQueue(context->queues[role]);
    if (context->device_queue)
        clReleaseCommandQueue(context->device_queue);
    for (size_t i = 0; i < COUNT_OF(context->arrivals); i++)
        context_free(context->arrivals[i]);
    if (context->handle)
        clReleaseContext(context->handle);
    free(context);
}

const struct device_caps *context_caps(const struct context *context)
{
    return &context->caps;
}

void *context_allocate(struct context *context, int64_t size_bytes, void *host, struct error *err)
{
    cl_int status;
    cl_mem memory = clCreateBuffer(context->handle, CL_MEM_READ_WRITE | (host ? CL_MEM_USE_HOST_PTR : 0),
                                   (size_t)(host ? round_up(size_bytes, LINE_BYTES) : size_bytes), host, &status);
    if (opencl_check(status, "clCreateBuffer", err))
        return memory;
    /* From a launch these codes can mean a crash, but from an allocation they only mean a lack of memory. */
    if (status == CL_OUT_OF_RESOURCES || status == CL_OUT_OF_HOST_MEMORY)
        err->code = ERROR_OVERLOADED;
    return NULL;
}

bool opencl_works_in_place(cl_device_id id)
{
    /* The test uses the smallest buffer, with no more alignment than a blob has. */
    _Alignas(2 * BLOB_ALIGNMENT) char bytes[2 * BLOB_ALIGNMENT] = {0};
    char *host = bytes + BLOB_ALIGNMENT, mark = 1;
    struct context context = {.handle = clCreateContext(NULL, 1, &id, NULL, NULL, &(cl_int){0})};
    if (!context.handle)
        return false;
    cl_command_queue queue = clCreateCommandQueue(context.handle, id, 0, &(cl_int){0});
    cl_mem memory = queue ? context_allocate(&context, 1, host, &(struct error){0}) : NULL;
    bool is_in_place = memory &&
                       clEnqueueWriteBuffer(queue, memory, CL_TRUE, 0, 1, &mark, 0, NULL, NULL) == CL_SUCCESS &&
                       clFinish(queue) == CL_SUCCESS && *host == mark;
    context_free(memory);
    if (queue)
        clReleaseCommandQueue(queue);
    clReleaseContext(context.handle);
    return is_in_place;
}

/* OpenCL has no call for pinning, but a device with pins_host_memory locks the pages when it makes such a buffer. The
   usual way, mapping a CL_MEM_ALLOC_HOST_PTR buffer, also takes as many bytes of the device's own memory. */
void *context_pin(struct context *context, void *memory, size_t size_bytes)
{
    cl_int status = CL_SUCCESS;
    cl_mem handle = clCreateBuffer(context->handle, CL_MEM_USE_HOST_PTR, size_bytes, memory, &status);
    if (!handle)
        log_warning("%s would not pin %zu bytes (OpenCL error %d), so they will move slowly", context->caps.name,
                    size_bytes, status);
    return handle;
}

void context_free(void *memory)
{
    if (memory)
        clReleaseMemObject(memory);
}

bool context_read(struct context *context, void *memory, void *host, int64_t size_bytes, struct error *err)
{
    return OPENCL_CALL(err, clEnqueueReadBuffer, context->queues[QUEUE_ASIDE], memory, CL_TRUE, 0, (size_t)size_bytes,
                       host, 0, NULL, NULL);
}

/* A blocking write may return as soon as the driver has taken the bytes. */
bool context_write(struct context *context, void *memory, int64_t offset_bytes, const void *host, int64_t size_bytes,
                   struct error *err)
{
    cl_command_queue queue = context->queues[QUEUE_UPLOAD];
    return OPENCL_CALL(err, clEnqueueWriteBuffer, queue, memory, CL_TRUE, (size_t)offset_bytes, (size_t)size_bytes,
                       host, 0, NULL, NULL) &&
           OPENCL_CALL(err, clFinish, queue);
}
