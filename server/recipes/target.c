#include "recipes/target.h"

void target_init(struct target *target, const struct device_caps *caps)
{
    target->caps = *caps;
    atomic_init(&target->are_shortcuts_withdrawn, false);
    for (int number = 0; number < RECIPE_MAX_COUNT; number++)
        for (int dtype = 0; dtype < DTYPE_COMPUTABLE_END; dtype++)
            atomic_init(&target->speed[number][dtype], 1);
}

bool target_serves(const struct target *target, enum family family, enum dtype dtype)
{
    for (int number = 0, count = recipe_count(); number < count; number++) {
        const struct recipe *recipe = recipe_at(number);
        if ((family == FAMILY_AUTO || recipe->family == family) && target->speed[number][dtype] > 0 &&
            recipe_runs_on(recipe, &target->caps, dtype))
            return true;
    }
    return false;
}
