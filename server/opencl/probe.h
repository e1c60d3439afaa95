/* Tries a device with kernels/portable/probe.cl, in some tens of milliseconds. */
#pragma once

#include "opencl/context.h"

/* The best of several short runs, so that other work on the device seldom shows. It can only make a rate too low. */
bool probe_rates(struct context *context, struct device_rates *rates, struct error *err);

/* Fails if the device ends a long loop early, as Mesa 22's CPU does in silence after 65535 turns. */
bool probe_long_loop(struct context *context, struct error *err);
