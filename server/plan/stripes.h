/* Cuts a large product into stripes of rows, so that computing one overlaps the transfers of its neighbours. */
#pragma once

#include "graph/problem.h"

enum { MAX_STRIPES = 8 };

/* Cuts the result's outermost axis into at most `count` problems, each of which writes the next part of the same value.
   Returns their number, or zero if the problem cannot be cut or is too small to gain from it. */
int stripes_cut(const struct problem *whole, int count, struct problem stripes[MAX_STRIPES]);

/* Whether every stripe reads all of the operand. */
bool stripes_share(const struct problem *stripe, enum operand operand);

/* The time from the first upload to the last download. kernels_s is the kernel time of all stripes together. */
double stripes_estimate_s(const struct problem *whole, int count, double kernels_s, double bus_bytes_per_s);
