#include "base/histogram.h"

const double histogram_bounds_ms[HISTOGRAM_BOUND_COUNT] = {
    0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000, 60000, 300000};

void histogram_observe(struct histogram *histogram, double duration_ms)
{
    int bucket = 0;
    while (bucket < HISTOGRAM_BOUND_COUNT && duration_ms > histogram_bounds_ms[bucket])
        bucket++;
    atomic_fetch_add_explicit(&histogram->counts[bucket], 1, memory_order_relaxed);
    if (duration_ms > 0)
        atomic_fetch_add_explicit(&histogram->sum_ns, (uint64_t)(duration_ms * 1e6), memory_order_relaxed);
}
