#include "opencl/events.h"

cl_int events_progress(const cl_event *events, int count, const char *work, struct error *err)
{
    for (int i = 0; i < count; i++) {
        cl_int progress = CL_COMPLETE;
        cl_int status = clGetEventInfo(events[i], CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof progress, &progress, NULL);
        if (!opencl_check(status, "clGetEventInfo", err))
            return status;
        if (progress < 0)
            opencl_describe_failure(progress, work, err);
        if (progress != CL_COMPLETE)
            return progress;
    }
    return CL_COMPLETE;
}

double events_span_ms(cl_event first, cl_event last, cl_profiling_info end_name)
{
    cl_ulong start_ns = 0, end_ns = 0;
    if (clGetEventProfilingInfo(first, CL_PROFILING_COMMAND_START, sizeof start_ns, &start_ns, NULL) != CL_SUCCESS ||
        clGetEventProfilingInfo(last, end_name, sizeof end_ns, &end_ns, NULL) != CL_SUCCESS || end_ns < start_ns)
        return 0;
    return (double)(end_ns - start_ns) * 1e-6;
}

/* It tries twice, because freeing memory under a running command would corrupt whatever gets that memory next. */
void events_drain(cl_command_queue queue)
{
    if (queue && clFinish(queue) != CL_SUCCESS)
        clFinish(queue);
}
