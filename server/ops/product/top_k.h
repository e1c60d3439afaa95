/* Plans a product with top_k, whose values are computed and selected from one tile at a time. */
#pragma once

#include "plan/builder.h"

/* Appends the launches for a problem's values, before top_k. */
typedef bool values_builder(struct builder *builder, const struct problem *problem,
                            const struct place places[TENSOR_COUNT], struct error *err);

/* As product_plan(), for a problem with top_k. */
bool build_top_k(struct builder *builder, const struct problem *problem, const struct place places[PLACE_COUNT],
                 values_builder *build_values, struct error *err);
