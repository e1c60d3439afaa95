/* For a plan of a few slices, finds which transfers each slice depends on, so that the others can overlap it. Only the
   files of opencl/ use this. */
#pragma once

#include "launch/plan.h"

/* Each query scans the plan's launches, which would be slow for a longer plan, whose transfers matter little anyway. */
enum { STREAM_MAX_SLICES = 64 };

/* Buffers are uploaded in order. Returns the highest that the slice at first_launch needs; the last slice needs all. */
int stream_last_buffer_needed(const struct plan *plan, int first_launch);

/* Whether the launches from first_launch to end_launch are the last to use the buffer. */
bool stream_finishes_buffer(const struct plan *plan, int buffer, int first_launch, int end_launch);
