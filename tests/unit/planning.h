/* Plans for imaginary devices, with no OpenCL involved. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/arith.h"
#include "graph/graph.h"
#include "plan/planner.h"
#include "unit/imaginary.h"

#define SHAPE(...) view_contiguous(DTYPE_F32, COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

#define PLANNING_TEST(name) cmocka_unit_test_setup_teardown(name, set_up_bench, tear_down_bench)

/* Lowering reads no data, and these are never destroyed. */
extern struct blob first_blob, second_blob, stored_blob;

struct bench {
    struct target target;
    struct solution *solution;
    struct error err;
};

int set_up_bench(void **state);
int tear_down_bench(void **state);
struct bench *bench_on(void **state, const struct device_caps *caps);

struct step product(struct view a, struct view b);
struct step einsum(const char *equation, struct view a, struct view b);

/* Releases the graph. */
bool solve_graph(struct bench *bench, struct graph *graph);

/* Operands with no blob get one each, of the step's type. */
bool solve(struct bench *bench, struct step step);

/* The solution's last use of a recipe, or NULL. */
const struct kernel_use *last_recipe_use(const struct solution *solution);
