/* Chooses a job's device, and makes its task. */
#pragma once

#include "engine/job.h"

/* Plans the job for the device that should finish it first, among those that the request allows, that the job does not
   avoid, and that are large enough. It reads no data and takes nothing from the budget. */
bool placement_plan(struct job *job, struct error *err);

/* Binds the values' blobs, which must exist by now, and takes the host memory that the plan needs. */
bool placement_bind(struct job *job, struct error *err);

/* Whether a stored value must first be fetched from another device, which has the only copy. */
bool placement_is_elsewhere(const struct value *value, const struct device *device);

static inline unsigned placement_bit(const struct device *device)
{
    return 1U << device_id(device);
}

/* A derived copy of a stored matrix outlasts the job and gives way to any request, so it is off the caller's quota. A
   device may have added one during the run. */
void placement_disown_copies(const struct job *job);
