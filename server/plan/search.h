/* A search: how its scores are made, for plan/selection.h to select from. */
#pragma once

#include "plan/builder.h"

enum scoring {
    SCORING_AUTO,
    SCORING_DIRECT,  /* a kernel of its own reads each row as it is stored */
    SCORING_WIDE,    /* a product in the scores' type */
    SCORING_NARROW,  /* a product of halves. Queries of another type are rounded, and then it only screens the rows */
    SCORING_SCREENED /* on a CPU, a product of 16-bit integers screens the rows */
};

/* Zeroed but in self-tests, which must reach every kernel with little data. */
struct search_choices {
    enum scoring scoring;
    int64_t most_tile_cols;
};

/* As build_problem(), once the queries and rows have the problem's types. */
bool build_search(struct builder *builder, const struct problem *problem, const struct place places[TENSOR_COUNT],
                  int indices, struct search_choices choices, struct error *err);
