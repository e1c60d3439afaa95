/* A device's context and queues. */
#include "opencl/context.h"

#include <stdlib.h>

#include "opencl/programs.h"

#define STATUS_NAME(status)                                                                                            \
    case status:                                                                                                       \
        return #status

static const char *status_name(cl_int status)
{
    switch (status) {
        STATUS_NAME(CL_DEVICE_NOT_AVAILABLE);
        STATUS_NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE);
        STATUS_NAME(CL_OUT_OF_RESOURCES);
        STATUS_NAME(CL_OUT_OF_HOST_MEMORY);
        STATUS_NAME(CL_BUILD_PROGRAM_FAILURE);
        STATUS_NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
        STATUS_NAME(CL_INVALID_VALUE);
        STATUS_NAME(CL_INVALID_CONTEXT);
        STATUS_NAME(CL_INVALID_COMMAND_QUEUE);
        STATUS_NAME(CL_INVALID_BINARY);
        STATUS_NAME(CL_INVALID_KERNEL_NAME);
        STATUS_NAME(CL_INVALID_ARG_INDEX);
        STATUS_NAME(CL_INVALID_ARG_SIZE);
        STATUS_NAME(CL_INVALID_KERNEL_ARGS);
        STATUS_NAME(CL_INVALID_WORK_GROUP_SIZE);
        STATUS_NAME(CL_INVALID_BUFFER_SIZE);
    default:
        return "OpenCL error";
    }
}

void opencl_describe_failure(cl_int status, const char *call, struct error *err)
{
    error_format(err, ERROR_DEVICE_ERROR, "%s failed: %s (%d)", call, status_name(status), status);
}

static bool create_queues(struct device *device, struct error *err)
{
    cl_int status;
    /* The 1.2 call, because a 1.2 driver has no entry for the newer one and the loader would jump to nothing. */
    for (int role = 0; role < QUEUE_COUNT; role++) {
        device->queues[role] = clCreateCommandQueue(device->context, device->id, CL_QUEUE_PROFILING_ENABLE, &status);
        if (!opencl_check(status, "clCreateCommandQueue", err))
            return false;
    }
    /* PoCL ends the process if it is asked for a queue that it does not offer. */
    if (!device->caps.has_device_queue)
        return true;
    const cl_queue_properties on_device[] = {
        CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT,
        0};
    device->device_queue = clCreateCommandQueueWithProperties(device->context, device->id, on_device, &status);
    return opencl_check(status, "clCreateCommandQueueWithProperties", err);
}

struct device *device_open(const struct device_handle *handle, const char *cache_dir, struct device_counters *counters,
                           struct error *err)
{
    struct device *device = malloc(sizeof *device);
    if (!device) {
        (void)error_out_of_memory(err);
        return NULL;
    }
    *device = (struct device){.id = handle->id, .caps = handle->caps, .cache_dir = cache_dir, .counters = counters};
    pthread_mutex_init(&device->lock, NULL);

    cl_int status;
    device->context = clCreateContext(NULL, 1, &device->id, NULL, NULL, &status);
    if (!opencl_check(status, "clCreateContext", err) || !create_queues(device, err)) {
        device_close(device);
        return NULL;
    }
    return device;
}

void device_close(struct device *device)
{
    if (!device)
        return;
    programs_release(device);
    for (int role = 0; role < QUEUE_COUNT; role++)
        if (device->queues[role])
            clReleaseCommandQueue(device->queues[role]);
    if (device->device_queue)
        clReleaseCommandQueue(device->device_queue);
    if (device->context)
        clReleaseContext(device->context);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

const struct device_caps *device_caps(const struct device *device)
{
    return &device->caps;
}
