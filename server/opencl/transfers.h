/* The commands that move a plan's buffers one way, on one queue, and which of them each slice depends on, so that the
   others can overlap it. For the files of opencl/ alone. */
#pragma once

#include "launch/plan.h"
#include "opencl/attachment.h"
#include "opencl/inside.h"

enum { MAX_EVENTS_PER_BUFFER = 2 };

struct transfers {
    cl_command_queue queue;
    cl_event *events; /* with room for every buffer's */
    int count;
};

bool transfers_upload(struct transfers *transfers, const struct plan_buffer *buffer,
                      const struct attachment *attachment, struct error *err);

/* `after` may be NULL. */
bool transfers_download(struct transfers *transfers, const struct plan_buffer *buffer,
                        const struct attachment *attachment, cl_event after, struct error *err);

void transfers_release(const struct transfers *transfers);

/* The queries below scan the plan's launches. That would be slow for a longer plan, whose transfers matter little. */
enum { STREAM_MAX_SLICES = 64 };

/* Buffers are uploaded in order. Returns the highest that the slice at first_launch needs; the last slice needs all. */
int stream_last_buffer_needed(const struct plan *plan, int first_launch);

/* Whether the launches from first_launch to end_launch are the last to use the buffer. */
bool stream_finishes_buffer(const struct plan *plan, int buffer, int first_launch, int end_launch);
