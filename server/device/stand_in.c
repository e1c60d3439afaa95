#include "device/stand_in.h"

#include "device/inside.h"

/* Every job like this one takes the stand-in until the best is built, so it must not be much worse. */
#define MAX_SLOWDOWN 2
#define NEGLIGIBLE_S 50e-6

static struct solution *solve_on_tested_recipes(struct device *device, const struct planning *planning)
{
    struct target tested = {.caps = device->target.caps};
    for (int recipe = 0; recipe < recipe_count(); recipe++)
        for (enum dtype dtype = DTYPE_F16; dtype < DTYPE_COMPUTABLE_END; dtype++)
            if (recipe_at(recipe)->kernel.family != FAMILY_NAIVE &&
                self_tests_have_any_variant(&device->self_tests, &recipe_at(recipe)->kernel, dtype))
                tested.speed[recipe][dtype] = device->target.speed[recipe][dtype];
    struct error ignored;
    return planner_solve(planning, &tested, &ignored);
}

bool device_has_or_wants(struct device *device, struct solution *solution)
{
    if (self_tests_cover(&device->self_tests, NULL, solution))
        return true;
    solution_release(atomic_exchange(&device->wanted, solution_retain(solution)));
    inbox_tell(&device->inbox, NEWS_PROGRESS);
    return false;
}

struct solution *stand_in_for(struct device *device, const struct planning *planning, struct solution *best)
{
    if (self_tests_cover(&device->self_tests, NULL, best))
        return NULL;
    struct solution *stand_in = solve_on_tested_recipes(device, planning);
    if (!stand_in || stand_in->estimate_s > MAX_SLOWDOWN * best->estimate_s + NEGLIGIBLE_S ||
        !self_tests_cover(&device->self_tests, NULL, stand_in)) {
        solution_release(stand_in);
        return NULL;
    }
    device_has_or_wants(device, best);
    return stand_in;
}
