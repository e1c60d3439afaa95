/* A GPU's measured rates, which are saved in cache_dir and shared by devices of one kind. Plans depend on the rates,
   and the last bits of results on plans, so a process never changes the rates that it began with. */
#pragma once

#include "opencl/context.h"

/* Fills in the handle's rates from cache_dir or, failing that, measures them on a temporary context. */
void rates_obtain(struct device_handle *handle, const char *cache_dir);

/* Measures again, and saves for the next start any rate that was too low because the device had been busy. */
void rates_review(struct context *context, const char *cache_dir);
