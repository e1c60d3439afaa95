/* Measures how fast one recipe runs in one type, against its own estimate. */
#pragma once

#include "device/device.h"
#include "tune/sample.h"

enum { MEASUREMENT_MAX_COUNT = RECIPE_MAX_COUNT * DTYPE_COMPUTABLE_END };

struct measurement {
    const struct recipe *recipe;
    struct gemm gemm; /* its tuning shape, in a form that it accepts */
    double estimate_ms, time_ms;
    struct error failure; /* ERROR_NONE once it has been timed */
};

/* Lists the pairs of a recipe and a type to measure on a device, grouped by type, and returns their number. */
int measurements_list(const struct device_caps *caps, struct measurement measurements[MEASUREMENT_MAX_COUNT]);

/* Self-tests and compiles, and no more: it fills the program cache. */
bool measurement_prepare(struct device *device, const struct measurement *measurement, struct error *err);

/* Self-tests, times and checks the result; sets time_ms or failure. */
void measurement_take(struct device *device, struct measurement *measurement, struct sample *sample);
