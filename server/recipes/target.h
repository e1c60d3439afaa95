/* A device as the planner sees it: its limits, and how well each recipe does there. */
#pragma once

#include <stdatomic.h>

#include "recipes/recipe.h"

struct target {
    struct device_caps caps;
    /* Measured speed over estimated speed, by recipe number and type; estimates are divided by it.
       1 when untuned, and 0 for a recipe that has been withdrawn. */
    _Atomic float speed[RECIPE_MAX_COUNT][DTYPE_COMPUTABLE_END];
    atomic_bool are_shortcuts_withdrawn; /* the routines that screen or sift a search's scores */
};

/* Every speed 1. */
void target_init(struct target *target, const struct device_caps *caps);

/* Whether the family, or with FAMILY_AUTO any, has a recipe for this type that runs here and is not withdrawn. */
bool target_serves(const struct target *target, enum family family, enum dtype dtype);
