/* Pins the regions that a job uses, and delivers its result to `out`. Only the job's holder calls these. */
#pragma once

#include "engine/job.h"

/* Decides at admission whether the device writes the last result straight into `out`. Otherwise the host copies it
   there once it is final. A repeated run then finds c unchanged, and no caller can alter what is verified or stored. */
void region_use_settle_out(struct job *job);

/* If the device writes `out`, this gives a blob of just those bytes. */
struct blob *region_use_open_window(const struct view *out, struct error *err);

/* These are for when the host copies the result. */
bool region_use_delivery_is_quick(const struct job *job);
void region_use_deliver(struct job *job);

/* Pins the regions through which the device would transfer much. Only workers may pin, so for another thread it returns
   false if there is one. */
bool region_use_pin(struct job *job, bool is_worker);

/* The first that pins memory and is ready, or NULL. */
struct device *region_use_pinning_device(const struct engine *engine);

/* For the housekeeper: has a worker drop the pins of contexts that were rebuilt, and make a spare if one is due. */
void region_use_tend(struct engine *engine);
