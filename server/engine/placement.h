/* Puts a job on a device, and makes its task. */
#pragma once

#include "engine/job.h"

/* Plans the job for the device that is expected to finish it first, of those that the request allows, that it does not
   avoid, and that could ever hold it. Reads no data and takes nothing from the budget. */
bool placement_plan(struct job *job, struct error *err);

/* Once the job's values have their blobs: binds them, and takes the memory that the plan needs on the host. */
bool placement_bind(struct job *job, struct error *err);

/* Whether a stored value must first be fetched from another device, which has the only copy. */
bool placement_is_elsewhere(const struct value *value, const struct device *device);

static inline unsigned placement_bit(const struct device *device)
{
    return 1U << device_id(device);
}
