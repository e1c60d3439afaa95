/* Unsigned operands are computed as i64, which cannot hold results of 2^63 or more. */
#pragma once

#include "graph/graph.h"

/* A bad_request if a step that is_unsigned has given a negative number. Reads those steps' results on the host. */
bool overflow_check(const struct graph *graph, struct error *err);
