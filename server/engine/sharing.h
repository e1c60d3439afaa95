/* Runs small jobs that are waiting together as one batched launch. Each gets the bits that it would get alone. */
#pragma once

#include "engine/inside.h"

struct sharing;

/* Moves into `jobs`, behind its one job, those from `waiting` that can share that job's launch, and copies their
   operands together. NULL, with nothing moved, if there are none or memory is short. */
struct sharing *sharing_gather(struct job_queue *jobs, struct job_queue *waiting, struct device *device);

const struct workload *sharing_workload(const struct sharing *sharing);

/* After the run: copies each job's result to it. */
void sharing_scatter(const struct sharing *sharing, const struct job_queue *jobs);

void sharing_destroy(struct sharing *sharing);
