/* Names the axes of some operands and of their result, from an einsum equation. */
#pragma once

#include "ops/product/labels.h"

/* Fails for an equation that cannot be read. */
bool einsum_count_operands(const char *equation, int *count, struct error *err);

/* Follows numpy.einsum. `ranks` are those of its operands. Extents are not looked at. */
bool einsum_parse(const char *equation, const int *ranks, struct labelling *labelling, struct error *err);
