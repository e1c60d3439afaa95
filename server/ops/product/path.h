/* Chooses the order in which to contract an einsum's factors, two at a time. */
#pragma once

#include "ops/product/labels.h"

/* Each set of labels has a bit for each. */
struct path_puzzle {
    int factor_count;
    uint64_t factors[MAX_FACTORS], output;
    uint64_t broadcast; /* those along which some factor has stride 0 */
    const int64_t *extents;
    int max_axes; /* of any tensor's loops */
};

/* A pair's result takes the place of its left factor, so the last pair's left is 0. */
struct path_pair {
    int left, right;
    uint64_t kept; /* the labels of its result */
};

/* Fills in one pair less than there are factors. The order takes the fewest operations for up to 8 factors, and is a
   good one for more. False if it found none within max_axes. */
bool path_choose(const struct path_puzzle *puzzle, struct path_pair *pairs);
