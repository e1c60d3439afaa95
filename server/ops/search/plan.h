/* Plans a search: chooses how its scores are computed, and hands them to ops/selection/. */
#pragma once

#include "ops/search/scorer.h"

/* Overrides for the self-tests, which must reach every kernel with little data. Otherwise all zero. */
struct search_choices {
    enum scoring scoring;
    int64_t most_tile_cols;
};

/* An operation's `plan`, with the choices. */
bool build_search(struct builder *builder, const struct problem *given, const struct place given_places[PLACE_COUNT],
                  struct search_choices choices, struct error *err);
