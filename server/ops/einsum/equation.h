/* Names the axes of some operands and of their result, from an einsum equation. */
#pragma once

#include "ops/product/labels.h"

/* Fails for an equation that cannot be read. */
bool einsum_count_operands(const char *equation, int *count, struct error *err);

/* Labels the axes by the rules of numpy.einsum. `ranks` are those of the operands; their extents are not needed. */
bool einsum_parse(const char *equation, const int *ranks, struct labelling *labelling, struct error *err);
