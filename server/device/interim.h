/* An interim solution, on kernels that are ready, for a job that would otherwise wait for the compiler. Any thread. */
#pragma once

#include "device/device.h"

/* NULL if the best solution is ready itself, or none that is comes near it. Otherwise release the interim one, and the
   best is prepared in the background. Its bits may differ from the best one's. */
struct solution *interim_solution(struct device *device, const struct planning *planning, struct solution *best);
