#include "plan/cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/lock.h"

/* The cache is outside the memory budget, so it is small. A large solve's plan takes several megabytes. */
enum { MAX_CACHE_BYTES = 32 << 20 };

static size_t problems_bytes(const struct planning *planning)
{
    return (size_t)planning->problem_count * sizeof *planning->problems;
}

/* Uninitialised padding can only cause a cache miss. */
static bool is_same(const struct planning *a, const struct planning *b)
{
    return a->problem_count == b->problem_count && a->is_frugal == b->is_frugal && a->may_stream == b->may_stream &&
           memcmp((const void *)a->problems, (const void *)b->problems, problems_bytes(a)) == 0;
}

static struct solution *recall(struct plan_cache *cache, const struct planning *planning)
{
    LOCK_SCOPE(&cache->lock);
    for (const struct cached_plan *slot = cache->slots; slot < cache->slots + PLAN_CACHE_SLOTS; slot++)
        if (slot->solution && is_same(&slot->planning, planning))
            return solution_retain(slot->solution);
    return NULL;
}

static void replace(struct cached_plan *slot, struct cached_plan newer)
{
    free((void *)slot->planning.problems);
    solution_release(slot->solution);
    *slot = newer;
}

static int64_t slot_bytes(const struct cached_plan *slot)
{
    return slot->solution ? (int64_t)problems_bytes(&slot->planning) + solution_bytes(slot->solution) : 0;
}

static void remember(struct plan_cache *cache, const struct planning *planning, struct solution *solution)
{
    bool is_small = slot_bytes(&(struct cached_plan){*planning, solution}) <= MAX_CACHE_BYTES / 2;
    struct problem *problems = is_small ? malloc(problems_bytes(planning)) : NULL;
    if (!problems)
        return;
    struct cached_plan newer = {*planning, solution_retain(solution)};
    newer.planning.problems = memcpy(problems, planning->problems, problems_bytes(planning));
    LOCK_SCOPE(&cache->lock);
    replace(&cache->slots[cache->next_slot], newer);
    cache->next_slot = (cache->next_slot + 1) % PLAN_CACHE_SLOTS;
    int64_t kept_bytes = 0;
    for (int age = 1; age <= PLAN_CACHE_SLOTS; age++) {
        struct cached_plan *slot = &cache->slots[(cache->next_slot + PLAN_CACHE_SLOTS - age) % PLAN_CACHE_SLOTS];
        if ((kept_bytes += slot_bytes(slot)) > MAX_CACHE_BYTES)
            replace(slot, (struct cached_plan){0});
    }
}

bool plan_cache_estimate(struct plan_cache *cache, const struct planning *planning, const struct target *target,
                         double *estimate_s, struct error *err)
{
    struct solution *known = recall(cache, planning);
    if (!known)
        return planner_estimate(planning, target, estimate_s, err);
    *estimate_s = known->estimate_s;
    solution_release(known);
    return true;
}

struct solution *plan_cache_solve(struct plan_cache *cache, const struct planning *planning,
                                  const struct target *target, struct error *err)
{
    struct solution *solution = recall(cache, planning);
    if (!solution && (solution = planner_solve(planning, target, err)))
        remember(cache, planning, solution);
    return solution;
}

void plan_cache_clear(struct plan_cache *cache)
{
    LOCK_SCOPE(&cache->lock);
    for (struct cached_plan *slot = cache->slots; slot < cache->slots + PLAN_CACHE_SLOTS; slot++)
        replace(slot, (struct cached_plan){0});
}
