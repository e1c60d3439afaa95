/* SCORING_SCREENED: the launches of kernels/search/screen.cl. */
#pragma once

#include "ops/search/scorer.h"
#include "ops/selection/selection.h"

bool screening_supports(const struct kernel *kernel, const struct device_caps *caps, enum dtype dtype);

/* Whether the device has the kernel, and these operands fit it. */
bool screening_fits(const struct target *target, const struct search_operands *operands);

/* What rounding both vectors adds to a scorer's margin. */
double screening_margin(int64_t width);

/* After the block's wide queries have been prepared. */
void screening_round_queries(struct builder *builder, struct scorer *scorer, int64_t count);

/* A selection's `score`. For dot and l2, its tiles are upper bounds of the scores already. */
bool screening_score(struct builder *builder, const struct selection *selection, const struct tile *tile,
                     struct error *err);
