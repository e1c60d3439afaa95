/* The counters of requests. Any thread may update them, and a zeroed struct is ready for use. */
#pragma once

#include "base/histogram.h"

enum {
    METRICS_MAX_ROUTES = 48,
    METRICS_STATUS_END = 512,
    STATUS_CONNECTION_LOST = 499 /* never sent; it marks a reply that did not arrive, in the log and the metrics */
};

struct metrics {
    atomic_uint_fast64_t requests[METRICS_MAX_ROUTES][METRICS_STATUS_END];
    struct histogram durations[METRICS_MAX_ROUTES];
    atomic_uint_fast64_t received_bytes, sent_bytes, slow_peers;
};
