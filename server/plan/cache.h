/* A cache of one device's recent plans. A service tends to send one shape again and again, and for a small product
   planning costs more than the kernel. It is thread-safe. */
#pragma once

#include <pthread.h>

#include "plan/planner.h"

enum { PLAN_CACHE_SLOTS = 32 };

struct plan_cache {
    pthread_mutex_t lock;
    int next_slot;
    struct cached_plan {
        struct planning planning; /* with its own copy of the problems */
        struct solution *solution;
    } slots[PLAN_CACHE_SLOTS];
};

/* These are planner_estimate() and planner_solve(), through the cache. */
bool plan_cache_estimate(struct plan_cache *cache, const struct planning *planning, const struct target *target,
                         double *estimate_s, struct error *err);
struct solution *plan_cache_solve(struct plan_cache *cache, const struct planning *planning,
                                  const struct target *target, struct error *err);

/* Call this whenever the target's speeds have changed, and before freeing the cache. */
void plan_cache_clear(struct plan_cache *cache);
