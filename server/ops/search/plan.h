/* Plans a search: chooses how its scores are computed, and hands them to ops/selection/. */
#pragma once

#include "ops/search/shapes.h"
#include "plan/builder.h"

/* screen_kernel is kernels/search/screen.cl, and search_kernel the rest of that folder. Their dtype is the rows'. */
extern const struct kernel search_kernel, screen_kernel;

enum scoring {
    SCORING_AUTO,
    SCORING_DIRECT,  /* no gemm: score_directly reads each row as it is stored */
    SCORING_WIDE,    /* a product in the scores' type */
    SCORING_NARROW,  /* a product of halves. Queries of another type are rounded, and then it only screens the rows */
    SCORING_SCREENED /* on a CPU, a product of 16-bit integers screens the rows */
};

/* Overrides for the self-tests, which must reach every kernel with little data. Otherwise all zero. */
struct search_choices {
    enum scoring scoring;
    int64_t most_tile_cols;
};

/* An operation's `plan`, with the choices. */
bool build_search(struct builder *builder, const struct problem *given, const struct place given_places[PLACE_COUNT],
                  struct search_choices choices, struct error *err);
