/* Cuts a large product into stripes of rows, so that one is computed while the next arrives and the last leaves. */
#pragma once

#include "graph/problem.h"

enum { MAX_STRIPES = 8 };

/* Along the result's outermost axis, into at most `count` problems, each of which writes the next part of the same
   value. Returns how many; zero if it cannot be cut, or is too small to gain. */
int stripes_cut(const struct problem *whole, int count, struct problem stripes[MAX_STRIPES]);

/* Whether every stripe reads all of the operand. */
bool stripes_share(const struct problem *stripe, enum operand operand);

/* From the first stripe's upload to the last one's download, given the kernels' time for all of them. */
double stripes_estimate_s(const struct problem *whole, int count, double kernels_s, double bus_bytes_per_s);
