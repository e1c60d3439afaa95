#include "recipes/target.h"

void target_init(struct target *target, const struct device_caps *caps)
{
    *target = (struct target){.caps = *caps};
    for (int number = 0; number < RECIPE_MAX_COUNT; number++)
        for (int dtype = 0; dtype < DTYPE_COMPUTABLE_END; dtype++)
            atomic_init(&target->speed[number][dtype], 1);
}

void target_shrink(struct target *smaller, const struct target *target, int64_t memory_bytes)
{
    *smaller = (struct target){.caps = target->caps};
    smaller->caps.allowed_bytes = memory_bytes;
    for (int number = 0; number < RECIPE_MAX_COUNT; number++)
        for (int dtype = 0; dtype < DTYPE_COMPUTABLE_END; dtype++)
            smaller->speed[number][dtype] = target->speed[number][dtype];
    for (const struct kernel_record *record = target->records; record->kernel; record++)
        target_record(smaller, record->kernel)->withdrawn = record->withdrawn;
}

static int find_record(const struct target *target, const struct kernel *kernel)
{
    int index = 0;
    while (target->records[index].kernel && target->records[index].kernel != kernel)
        index++;
    return index;
}

struct kernel_record *target_record(struct target *target, const struct kernel *kernel)
{
    struct kernel_record *record = &target->records[find_record(target, kernel)];
    record->kernel = kernel;
    return record;
}

bool target_has_withdrawn(const struct target *target, const struct kernel *kernel, enum dtype dtype)
{
    const struct kernel_record *record = &target->records[find_record(target, kernel)];
    return record->kernel == kernel && record->withdrawn & DTYPE_BIT(dtype);
}

bool target_has_kernel(const struct target *target, const struct kernel *kernel, enum dtype dtype)
{
    return !target_has_withdrawn(target, kernel, dtype) && kernel_runs_on(kernel, &target->caps, dtype);
}

bool target_has_recipe(const struct target *target, int number, enum dtype dtype)
{
    const struct recipe *recipe = recipe_at(number);
    return target->speed[number][dtype] > 0 && recipe_runs_on(recipe, &target->caps, dtype) &&
           !target_has_withdrawn(target, &recipe->kernel, dtype);
}

bool target_serves(const struct target *target, enum family family, enum dtype dtype)
{
    for (int number = 0, count = recipe_count(); number < count; number++)
        if ((family == FAMILY_AUTO || recipe_at(number)->kernel.family == family) &&
            target_has_recipe(target, number, dtype))
            return true;
    return false;
}
