/* Chooses how to run a contraction: as a gemm, with or without copies; by the elementwise kernel; or in two stages. */
#pragma once

#include "ops/product/matrices.h"

/* The axes of a sum, whose order is free, in the one that lets most of them merge. */
struct loops summed_loops(const struct loops *inner);

/* In the way with the least estimate. */
bool build_contraction(struct builder *builder, const struct contraction *contraction, struct error *err);
