/* Puts a job on a device. Masks of devices have the bit 1 << id. */
#pragma once

#include "engine/inside.h"

/* Of the devices that the request allows and `avoid` does not name, the capable one expected to finish first. */
struct runner *placement_choose(const struct job *job, unsigned avoid, struct error *err);

/* Plans the job for that device, or for the next best if the plan turns out not to fit, and allocates for the plan. */
bool placement_plan(struct job *job, struct runner *runner, unsigned avoid, struct error *err);

/* too_large if the job could never have this much of the memory budget beside what it holds. */
bool placement_check_memory(const struct job *job, int64_t more_bytes, struct error *err);

/* By the job's holder: plans it afresh and hands it over, or ends it, with `reason` if one is given. */
void placement_redo(struct job *job, unsigned avoid, const struct error *reason);
