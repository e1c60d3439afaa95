/* matmuld --tune: checks and times every recipe on each device, and writes the speed factors that the planner uses. */
#pragma once

#include "base/error.h"

/* Takes the settings of those names. It forks to compile, so call it before any thread or OpenCL call.
   The file's tables for other devices are kept. */
bool tune_run(const char *devices, const char *cache_dir, const char *tuning_file, struct error *err);
