/* OpenCL's status codes as errors. */
#include "opencl/inside.h"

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
    /* A driver may defer allocation until a buffer's first use, so any command can report this. */
    bool lacks_memory = status == CL_MEM_OBJECT_ALLOCATION_FAILURE;
    error_format(err, lacks_memory ? ERROR_OVERLOADED : ERROR_DEVICE_ERROR, "%s failed: %s (%d)", call,
                 status_name(status), status);
}
