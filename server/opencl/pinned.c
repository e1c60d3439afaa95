#include "opencl/pinned.h"

#include "base/log.h"
#include "opencl/inside.h"

/* OpenCL has no call for this, but a device that pins_host_memory locks the pages as it makes such a buffer. The usual
   way, mapping a CL_MEM_ALLOC_HOST_PTR buffer, takes as many bytes again of the device's own memory. */
void *pinned_lock(struct context *context, void *memory, size_t size_bytes)
{
    cl_int status = CL_SUCCESS;
    cl_mem handle = clCreateBuffer(context->handle, CL_MEM_USE_HOST_PTR, size_bytes, memory, &status);
    if (!handle)
        log_warning("%s would not pin %zu bytes (OpenCL error %d), so they will move slowly", context->caps.name,
                    size_bytes, status);
    return handle;
}

void pinned_unlock(void *handle)
{
    clReleaseMemObject(handle);
}
