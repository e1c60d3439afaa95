/* How a device is set up, and the states that it passes through. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct store;

/* The strings and the store must outlive the device. */
struct device_settings {
    const char *cache_dir, *tuning_file; /* either may be NULL */
    int64_t memory_bytes;                /* the most to use of its own memory; zero for nearly all */
    struct store *store; /* whose matrices it prepares for while it is idle; NULL for no warm-up at all */
    double spin_ms;      /* see base/spin.h */
    bool is_for_tools;   /* it takes only direct runs, so it opens untested, untuned and unannounced */
};

enum device_state { DEVICE_STARTING, DEVICE_READY, DEVICE_FAILED };
