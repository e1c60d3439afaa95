/* A lock-free histogram of durations. A zeroed one is empty. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum { HISTOGRAM_BOUND_COUNT = 20 };

extern const double histogram_bounds_ms[HISTOGRAM_BOUND_COUNT];

struct histogram {
    atomic_uint_fast64_t counts[HISTOGRAM_BOUND_COUNT + 1]; /* not cumulative; the last is beyond every bound */
    atomic_uint_fast64_t sum_ns;
};

void histogram_observe(struct histogram *histogram, double duration_ms);
