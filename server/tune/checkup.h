/* `matmuld --check`: says on standard output why each device is used, or is not. */
#pragma once

#include <stdio.h>

#include "base/error.h"

struct checkup_settings {
    const char *devices, *cache_dir; /* as the daemon's; either may be NULL */
    double patience_s;               /* for a driver to load, and for each kernel to be built, tested and timed */
};

/* Fails unless the daemon would start, and each device that it would use passes. Call it before starting any thread. */
bool checkup_run(const struct checkup_settings *settings, struct error *err);

/* The nodes of GPUs below that folder, and whether this process may use them. */
void checkup_print_nodes(FILE *out, const char *dev_folder);
