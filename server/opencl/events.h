/* Questions about commands that have been enqueued. For the files of opencl/ alone. */
#pragma once

#include "opencl/inside.h"

/* Returns CL_COMPLETE if all are complete, a positive status if one is pending, or a negative one with an error. */
cl_int events_progress(const cl_event *events, int count, const char *work, struct error *err);

/* The time from the start of `first` to the end of `last`, or zero if the driver gives no times. */
double events_span_ms(cl_event first, cl_event last, cl_profiling_info end_name);

/* Waits for all the commands of a queue, which may be NULL. */
void events_drain(cl_command_queue queue);
