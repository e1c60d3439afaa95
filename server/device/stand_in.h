/* A solution on kernels that are ready, for a job that would otherwise wait for the compiler. Any thread. */
#pragma once

#include "device/device.h"

/* NULL if the best solution is ready itself, or none that is comes near it. Otherwise release the stand-in, and the
   best is prepared in the background. Its bits may differ from the best one's. */
struct solution *stand_in_for(struct device *device, const struct planning *planning, struct solution *best);

/* Whether the solution's kernels are tested. If not, the device builds and tests them in the background. */
bool device_has_or_wants(struct device *device, struct solution *solution);
