/* Pacing keeps a CPU responsive although subnormal numbers can make a launch hundreds of times slower than estimated.
   Each slice is enqueued in short bursts. A launch that can pause is asked to once its burst is overdue. Any other is
   cut along its work-groups into portions that follow the measured rate. Neither changes a bit of the result. */
#pragma once

#include "base/blob.h"
#include "launch/launch.h"
#include "opencl/context.h"

/* A zeroed struct pace is ready for use. */
struct pace {
    double began_ms, planned_s, spent_s; /* this burst's start, its estimated work, and that work weighted */
    double slowness;                     /* the last burst's time over its estimate */
    int64_t next_group;
    bool is_under_way; /* the current launch was begun in an earlier burst */
    bool can_pause;    /* this burst's last launch was given the pause buffer */
    struct blob *pause;
    void *pause_memory; /* its cl_mem */
};

struct portion {
    int64_t first_group, group_count; /* along the first axis */
    void *pause;                      /* a cl_mem; NULL if it is not to pause */
    bool ends_burst, ends_launch;
};

void pace_begin_burst(struct pace *pace);

/* Narrows the portion, which starts as the whole launch, to the part that fits in this burst. */
bool pace_portion(struct pace *pace, struct context *context, const struct launch *launch, struct portion *portion,
                  struct error *err);

/* Call this periodically while a burst runs. */
void pace_watch(struct pace *pace);
void pace_ask_to_pause(struct pace *pace);

/* Returns whether the burst's last launch paused, in which case it must be enqueued again. */
bool pace_end_burst(struct pace *pace);

/* No launch may be in flight. */
void pace_release(struct pace *pace);
