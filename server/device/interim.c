#include "device/interim.h"

#include "device/ahead.h"

/* Every job like this one takes the interim solution until the best is built, so it must not be much worse. */
#define MAX_SLOWDOWN 2
#define NEGLIGIBLE_S 50e-6

static struct solution *solve_on_tested_recipes(struct device *device, const struct planning *planning,
                                                bool keeps_activations_apart)
{
    struct target tested = {.caps = device->target.caps, .keeps_activations_apart = keeps_activations_apart};
    for (int recipe = 0; recipe < recipe_count(); recipe++)
        for (enum dtype dtype = DTYPE_F16; dtype < DTYPE_COMPUTABLE_END; dtype++)
            if (recipe_at(recipe)->kernel.family != FAMILY_NAIVE &&
                self_tests_have_any_variant(&device->self_tests, &recipe_at(recipe)->kernel, dtype))
                tested.speed[recipe][dtype] = device->target.speed[recipe][dtype];
    struct error ignored;
    return planner_solve(planning, &tested, &ignored);
}

struct solution *interim_solution(struct device *device, const struct planning *planning, struct solution *best)
{
    if (self_tests_cover(&device->self_tests, NULL, best))
        return NULL;
    for (int apart = 0; apart <= 1; apart++) {
        struct solution *interim = solve_on_tested_recipes(device, planning, apart);
        if (interim && interim->estimate_s <= MAX_SLOWDOWN * best->estimate_s + NEGLIGIBLE_S &&
            self_tests_cover(&device->self_tests, NULL, interim)) {
            ahead_want(device, best);
            return interim;
        }
        solution_release(interim);
    }
    return NULL;
}
