/* What a device must have to take a problem, whatever the operation. */
#pragma once

#include "graph/problem.h"
#include "recipes/target.h"

/* Fails with unsupported or device_limit, or with bad_request for options that contradict each other. */
bool limits_check(const struct problem *problem, const struct target *target, struct error *err);
