/* The list of every family's recipes. */
#include "recipes/recipe.h"

#include "base/arith.h"

extern const struct recipe_list naive_recipes, vector_recipes, tiled_recipes, thin_recipes;
extern const struct recipe_list wgmma_recipes, wgmma_split_recipes, mma_recipes, mma_split_recipes;

static const struct recipe_list *const lists[] = {
    &naive_recipes, &vector_recipes,      &tiled_recipes, &thin_recipes,
    &wgmma_recipes, &wgmma_split_recipes, &mma_recipes,   &mma_split_recipes,
};

int recipe_count(void)
{
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        count += lists[i]->count;
    return (int)count;
}

const struct recipe *recipe_at(int index)
{
    size_t rest = (size_t)index;
    for (size_t i = 0; i < COUNT_OF(lists); rest -= lists[i++]->count)
        if (rest < lists[i]->count)
            return &lists[i]->recipes[rest];
    return NULL;
}

bool recipe_runs_on(const struct recipe *recipe, const struct device_caps *caps, enum dtype dtype)
{
    return (caps->has_device_queue || !recipe->device_launch) && kernel_runs_on(&recipe->kernel, caps, dtype);
}

void recipe_plan_dense(const struct recipe *recipe, const struct gemm *gemm, const struct device_caps *caps,
                       struct blob *const blobs[DENSE_BUFFER_COUNT], struct plan *plan)
{
    *plan = (struct plan){0};
    for (int buffer = DENSE_A; buffer < DENSE_BUFFER_COUNT; buffer++)
        plan_value_buffer(plan, buffer == DENSE_OUT ? BUFFER_UPDATED : BUFFER_INPUT, buffer,
                          range_of_bytes(0, blobs[buffer] ? (int64_t)blobs[buffer]->size_bytes : 0));
    recipe->emit(recipe, gemm, caps, plan);
}
