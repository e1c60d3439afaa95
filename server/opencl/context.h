/* The inside of an open device, for the files of opencl/ alone. */
#pragma once

#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <pthread.h>

#include "opencl/device.h"

enum queue_role { QUEUE_UPLOAD, QUEUE_COMPUTE, QUEUE_DOWNLOAD, QUEUE_ASIDE, QUEUE_COUNT };

struct device {
    cl_device_id id;
    struct device_caps caps;
    const char *cache_dir;
    struct device_counters *counters;
    cl_context context;
    cl_command_queue queues[QUEUE_COUNT]; /* QUEUE_ASIDE serves trials and pinning, from other threads */
    cl_command_queue device_queue;
    pthread_mutex_t lock; /* guards the list of programs, and each kernel from its first argument to its launch */
    struct program *programs;
};

void opencl_describe_failure(cl_int status, const char *call, struct error *err);

/* False, with a device_error that names the call and the status, unless the call succeeded. */
static inline bool opencl_check(cl_int status, const char *call, struct error *err)
{
    if (status != CL_SUCCESS)
        opencl_describe_failure(status, call, err);
    return status == CL_SUCCESS;
}
