#include "unit/planning.h"
#include "ops/lower.h"
#include "ops/table.h"

#include <stdio.h>

int set_up_bench(void **state)
{
    *state = test_calloc(1, sizeof(struct bench));
    return 0;
}

int tear_down_bench(void **state)
{
    solution_release(((struct bench *)*state)->solution);
    test_free(*state);
    return 0;
}

struct bench *bench_on(void **state, const struct device_caps *caps)
{
    struct bench *bench = *state;
    target_init(&bench->target, caps);
    return bench;
}

struct step product(struct view a, struct view b)
{
    return (struct step){.operation = &matmul_operation,
                         .operands = {a, b},
                         .dtype = DTYPE_F32,
                         .out_dtype = DTYPE_F32,
                         .alpha = scalar_from_integer(1)};
}

struct step einsum(const char *equation, struct view a, struct view b)
{
    struct step step = product(a, b);
    step.operation = &einsum_operation;
    snprintf(step.own_text, sizeof step.own_text, "%s", equation);
    return step;
}

struct blob first_blob = {.references = 1}, second_blob = {.references = 1},
            stored_blob = {.references = 1, .stored = true};

bool solve_graph(struct bench *bench, struct graph *graph)
{
    assert_true(graph_lower(graph, &bench->err));
    graph_choose_outputs(graph, true);
    solution_release(bench->solution);
    bench->solution =
        planner_solve(&(struct planning){.problems = graph->problems, .problem_count = graph->problem_count},
                      &bench->target, &bench->err);
    graph_release(graph);
    return bench->solution != NULL;
}

bool solve(struct bench *bench, struct step step)
{
    struct graph graph = {0};
    for (enum operand operand = OPERAND_A; operand <= OPERAND_B; operand++) {
        struct view *view = &step.operands[operand];
        view->dtype = view->blob ? view->dtype : step.dtype;
        view->blob = blob_retain(view->blob ? view->blob : operand == OPERAND_A ? &first_blob : &second_blob);
    }
    assert_true(graph_add_step(&graph, &step, &bench->err));
    return solve_graph(bench, &graph);
}

const struct kernel_use *last_recipe_use(const struct solution *solution)
{
    for (int i = solution->use_count - 1; i >= 0; i--)
        if (solution->uses[i].gemm.batch > 0)
            return &solution->uses[i];
    return NULL;
}
