#include "plan/solution.h"

#include <stdlib.h>

#include "base/list.h"

const char *routine_name(enum routine routine)
{
    static const char *const names[] = {"elementwise", "conversion",      "top_k",
                                        "search",      "search-screened", "wgmma-sift"};
    return names[routine < ROUTINE_SIFT ? routine : ROUTINE_SIFT];
}

struct solution *solution_create(void)
{
    struct solution *solution = malloc(sizeof *solution);
    if (solution) {
        *solution = (struct solution){.references = 1};
        plan_init(&solution->plan);
    }
    return solution;
}

struct solution *solution_retain(struct solution *solution)
{
    solution->references++;
    return solution;
}

void solution_release(struct solution *solution)
{
    if (!solution || --solution->references > 0)
        return;
    plan_release(&solution->plan);
    free(solution->products);
    free(solution);
}

void solution_note_product(struct solution *solution, int recipe, const struct gemm *gemm, int first_program)
{
    solution->last_recipe = recipe_at(recipe);
    int end_program = solution->plan.program_count;
    for (int i = 0; i < solution->product_count && first_program == end_program; i++)
        if (solution->products[i].recipe == recipe && gemm_variant(&solution->products[i].gemm) == gemm_variant(gemm))
            return;
    if (LIST_MAKE_ROOM(&solution->products, solution->product_count))
        solution->products[solution->product_count++] = (struct product){recipe, *gemm, first_program, end_program};
    else
        solution->plan.incomplete = true;
}

int64_t solution_bytes(const struct solution *solution)
{
    const struct plan *plan = &solution->plan;
    return plan->launch_count * (int64_t)sizeof *plan->launches + plan->buffer_count * (int64_t)sizeof *plan->buffers;
}
