/* Measures and tests a device with kernels/portable/probe.cl, in some tens of milliseconds. */
#pragma once

#include "opencl/context.h"

/* Takes the best of several short runs, so other work on the device seldom shows, and can only lower a rate. */
bool probe_rates(struct context *context, struct device_rates *rates, struct error *err);

/* Fails if the device cuts a long loop short, as Mesa 22's CPU driver silently does after 65535 iterations. */
bool probe_long_loop(struct context *context, struct error *err);
