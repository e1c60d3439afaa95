/* An interim solution, on kernels that are ready, for a job that would otherwise wait for the compiler. Any thread. */
#pragma once

#include "device/device.h"

/* Returns NULL if the best solution is ready, or if no ready one comes near it. Otherwise the best is prepared in the
   background, and the caller releases the interim one, whose results may differ in their last bits. */
struct solution *interim_solution(struct device *device, const struct planning *planning, struct solution *best);
