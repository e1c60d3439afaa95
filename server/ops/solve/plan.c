/* Substitution, LU and Cholesky by halving: the first half is done, one product takes it out of the second, and then
   that is done. So nearly all of the work is in large products. kernels/solve/ has the leaves of the recursion. */
#include <math.h>

#include "ops/solve/system.h"

enum { LEAF = 32, CPU_LANES = 64, RELAY_MOST_SIDES = 16, TALL_LEAF_MOST_SIDES = 4 };
enum { MOST_SPAN_ITEMS = 64 }; /* small work-groups spread a few thousand columns over all of a GPU */

/* Part of each matrix of a batch. The flags are for one that is triangular. */
struct block {
    struct matrix at;
    int64_t count, rows, cols;
    bool is_upper, has_unit_diagonal;
};

/* A solve while it is being planned. The members from `leaf` on are the kernels' build options and parameters. */
struct solver {
    struct builder *builder;
    const struct problem *problem;
    struct system system;
    struct error *err;
    int program, leaf, run, panel_cols, items, span_items, lanes, corner;
    struct place pivots, order, mailbox;
    struct block panel;
};

static struct block dense_block(struct place place, int64_t count, int64_t rows, int64_t cols)
{
    const struct matrix matrix = matrix_row_major(place.buffer, place.dtype, count > 1 ? rows * cols : 0, cols);
    return (struct block){matrix, count, rows, .cols = cols};
}

static struct block part_of(struct block block, int64_t row, int64_t col, int64_t rows, int64_t cols)
{
    block.at.offset += row * block.at.row_stride + col * block.at.col_stride;
    block.rows = rows;
    block.cols = cols;
    return block;
}

static struct block transpose_of(struct block block, bool conjugates)
{
    block.at.conj = conjugates && dtype_is_complex(block.at.dtype);
    return (struct block){matrix_transposed(block.at), block.count, block.cols, .cols = block.rows};
}

static void choose_program(struct solver *solver, enum dtype dtype)
{
    const struct device_caps *caps = &solver->builder->target->caps;
    bool is_nvidia = caps->nvidia_capability;
    /* In local memory, each item has 16 bytes for a pivot, and a block has 4 columns of padding. */
    solver->items = (int)min_i64(builder_sweep(solver->builder, 0, NULL, 0, 0).group_size, caps->local_mem_bytes / 32);
    solver->leaf = is_nvidia && !dtype_is_complex(dtype) ? 2 * LEAF : LEAF;
    while ((int64_t)dtype_size(dtype) * solver->leaf * (solver->leaf + 4) + 16L * solver->items > caps->local_mem_bytes)
        solver->leaf /= 2;
    solver->run = (int)min_i64(solver->leaf, LEAF);
    /* A team's rows must stay in the first cache, which shares its room with local memory. */
    solver->panel_cols = dtype == DTYPE_F32 ? solver->leaf : solver->run;
    solver->span_items = (int)min_i64(solver->items, MOST_SPAN_ITEMS);
    solver->lanes = solver->items == 1 ? CPU_LANES : 1;
    solver->program = plan_program(
        &solver->builder->solution->plan, "kernels/solve/blocks.cl",
        "-DDTYPE=%d -DLEAF=%d -DRUN=%d -DPANEL=%d -DITEMS=%d -DSPAN_ITEMS=%d -DLANES=%d -DHAS_TEAMS=%d", dtype,
        solver->leaf, solver->run, solver->panel_cols, solver->items, solver->span_items, solver->lanes, is_nvidia);
    builder_use(solver->builder, &solve_kernel, dtype, 0);
}

/* Runs work-groups of so many items on SOLVE_PARAMS, whose rows and cols are x's. Time is counted in flops. */
static void build_leaf(const struct solver *solver, const char *kernel, int64_t groups, int64_t items, double flops,
                       struct block a, struct block x)
{
    double group_ns = 50 + (dtype_is_complex(a.at.dtype) ? 1 : 0.25) * flops / (double)max_i64(groups, 1);
    struct sweep sweep = builder_sweep(solver->builder, solver->program, kernel, groups, group_ns);
    sweep.group_size = items;
    sweep.items_per_group = 1;
    /* So few groups leave units idle. They may be a team, and cutting them up would not shorten the launch. */
    int units = solver->builder->target->caps.compute_units;
    if (groups <= units)
        sweep.item_s = fmin(sweep.item_s * units, 0.5 * PLAN_MAX_SLICE_S) / (double)max_i64(groups, 1);
    BUILD_SWEEP(solver->builder, &sweep, MATRIX_ARGS(a.at), MATRIX_ARGS(x.at), ARG_INT(solver->corner), ARG_INT(x.rows),
                ARG_INT(x.cols), ARG_INT(a.at.conj), ARG_INT(a.has_unit_diagonal),
                ARG_INT(min_i64(solver->system.rows, solver->system.cols)), ARG_INT(solver->system.a_count),
                ARG_INT(PLAN_STATUS_BREAKDOWN + solver->builder->step),
                ARG_BUFFER(plan_status_buffer(&solver->builder->solution->plan)), ARG_BUFFER(solver->pivots.buffer),
                ARG_BUFFER(solver->order.buffer), ARG_LONG(solver->order.offset), ARG_INT(groups / x.count),
                ARG_BUFFER(solver->mailbox.buffer));
}

/* For a kernel that divides up x's columns in each of so many lines, and takes this many flops for a column of one. */
static void build_spans(const struct solver *solver, const char *kernel, int64_t lines, int64_t flops, struct block a,
                        struct block x)
{
    int64_t groups = lines * divide_up(x.cols, (int64_t)solver->span_items * solver->lanes);
    build_leaf(solver, kernel, groups, solver->span_items, (double)(lines * x.cols) * (double)flops, a, x);
}

/* Whole leaves, so that only the last is ragged and blocks stay aligned. */
static int64_t first_half(int64_t extent, int64_t leaf)
{
    return round_up(divide_up(extent, 2), extent > 16 * leaf ? 4 * leaf : leaf);
}

static bool subtract_product(const struct solver *solver, struct block out, struct block a, struct block b,
                             bool is_triangle)
{
    struct gemm gemm = {out.at.dtype, out.count, out.rows, out.cols, a.cols, a.at, b.at, out.at, .out = out.at};
    gemm.alpha = scalar_from_integer(-1);
    gemm.beta = scalar_from_integer(1);
    gemm.method = solver->builder->method;
    gemm.is_triangle = is_triangle;
    gemm.cancels = true;
    return build_gemm(solver->builder, &gemm, solver->err);
}

/* Whether work-groups may wait for each other. Only NVIDIA's GPUs are known to begin them in order, and one on each
   compute unit at once. */
static bool has_teams(const struct solver *solver)
{
    return solver->builder->target->caps.nvidia_capability && !solver->builder->method.has_stalled;
}

/* A slot is twice as large as an element, and starts as zero. */
static void open_mailbox(struct solver *solver, int64_t slots)
{
    solver->mailbox = builder_scratch(solver->builder, solver->problem->dtype, 2 * slots);
    build_elementwise(solver->builder,
                      &(struct contraction){{[TENSOR_OUT] = solver->mailbox}, .outer = {1, {{2 * slots, {0}}}}});
}

/* Replaces x by the solution of a @ solution = x, for a triangular a. */
static bool substitute(const struct solver *solver, struct block a, struct block x)
{
    int64_t size = x.rows, sides = x.count * x.cols, half = first_half(size, solver->leaf);
    bool is_relayed = has_teams(solver) && size > solver->leaf && sides <= RELAY_MOST_SIDES;
    bool is_tall_leaf =
        solver->items == 1 && size > solver->leaf && size <= TALL_LEAF && x.cols <= TALL_LEAF_MOST_SIDES;
    if (size > solver->leaf && !is_relayed && !is_tall_leaf) {
        int64_t done = a.is_upper ? size - half : half, left = size - done;
        int64_t first = a.is_upper ? half : 0, second = a.is_upper ? 0 : half;
        struct block solved = part_of(x, first, 0, done, x.cols), rest = part_of(x, second, 0, left, x.cols);
        return substitute(solver, part_of(a, first, first, done, done), solved) &&
               subtract_product(solver, rest, part_of(a, second, first, left, done), solved, false) &&
               substitute(solver, part_of(a, second, second, left, left), rest);
    }
    /* Read backwards, an upper triangle is a lower one. */
    if (a.is_upper) {
        a = part_of(a, size - 1, size - 1, size, size);
        x = part_of(x, size - 1, 0, size, x.cols);
        a.at.row_stride *= -1;
        a.at.col_stride *= -1;
        x.at.row_stride *= -1;
    }
    if (is_relayed) {
        struct solver relay = *solver;
        open_mailbox(&relay, sides * size);
        int64_t groups = sides * divide_up(size, solver->run);
        build_leaf(&relay, "substitute_in_relay", groups, solver->run, (double)(8 * sides * size * size), a, x);
    } else if (is_tall_leaf) {
        build_leaf(solver, "substitute_side", sides, 1, (double)(sides * size * size), a, x);
    } else {
        build_spans(solver, "substitute", x.count, size * size, a, x);
    }
    return true;
}

/* The work-groups that share a panel. */
static int64_t team_for(const struct solver *solver, int64_t rows)
{
    int64_t units = has_teams(solver) ? solver->builder->target->caps.compute_units : 1;
    return max_i64(1, min_i64(min_i64(units / solver->system.a_count, solver->items), divide_up(rows, solver->items)));
}

static bool factor_leaf(struct solver *solver, struct block a, int64_t corner, int64_t cols)
{
    int64_t rows = a.rows - corner, cubes = a.count * cols * cols;
    solver->corner = (int)corner;
    if (solver->system.assumption == ASSUME_POSITIVE) {
        struct block top = part_of(a, corner, corner, cols, cols);
        build_leaf(solver, "factor_block", a.count, solver->items, (double)(4 * cubes * cols), top, top);
        /* The rows below become B with B @ L' = A. Transposed, that is a substitution with the conjugate of L. */
        top.at.conj = dtype_is_complex(a.at.dtype);
        return substitute(solver, top, transpose_of(part_of(a, corner + cols, corner, rows - cols, cols), false));
    }
    build_leaf(solver, "factor_panel", a.count * team_for(solver, rows), solver->items, (double)(2 * cubes * rows), a,
               part_of(solver->panel, 0, 0, a.rows, cols));
    int64_t outside = a.cols - cols + (solver->order.buffer != NO_BUFFER);
    build_spans(solver, "swap_rows", a.count, 8 * cols, a, part_of(a, 0, 0, cols, outside));
    return true;
}

/* Factors `cols` columns in place, from the corner down. LU also makes U's rows in the `more` columns after those. */
static bool factor_columns(struct solver *solver, struct block a, int64_t corner, int64_t cols, int64_t more)
{
    bool is_lu = solver->system.assumption == ASSUME_GENERAL;
    int64_t leaf = is_lu ? solver->panel_cols : solver->leaf, half = first_half(cols, leaf);
    int64_t middle = corner + half, left = cols - half;
    struct block lower = part_of(a, middle, corner, a.rows - middle, half);
    struct block upper = is_lu ? part_of(a, corner, middle, half, left) : transpose_of(lower, true);
    struct block rest = part_of(a, middle, middle, lower.rows, left), top = part_of(a, corner, corner, cols, cols);
    bool is_built = cols <= leaf ? factor_leaf(solver, a, corner, cols)
                                 : factor_columns(solver, a, corner, half, is_lu ? left : 0) &&
                                       subtract_product(solver, rest, lower, upper, !is_lu) &&
                                       factor_columns(solver, a, middle, left, 0);
    top.has_unit_diagonal = true;
    return is_built && (more == 0 || substitute(solver, top, part_of(a, corner, corner + cols, cols, more)));
}

static void copy_operand(const struct solver *solver, enum operand operand, struct place from, struct block to)
{
    struct problem problem = *solver->problem;
    from.is_stored = false;
    struct place places[] = {from, from};
    build_operand_conversions(solver->builder, &problem, places, 1U << operand);
    struct contraction copy = {{places[operand], [TENSOR_OUT] = {to.at.buffer, .dtype = to.at.dtype}},
                               .alpha = scalar_from_integer(1)};
    copy.outer = to.count > 1 ? problem.outer : copy.outer;
    axes_add_all(&copy.outer, operand == OPERAND_A ? &problem.a_only : &problem.b_only);
    for (int i = 0; i < copy.outer.count; i++)
        copy.outer.at[i].strides[TENSOR_A] = copy.outer.at[i].strides[operand];
    build_elementwise(solver->builder, &copy);
}

/* A triangular matrix is its own factor. */
static bool factor(struct solver *solver, struct place from, struct block a)
{
    int64_t steps = min_i64(a.rows, a.cols);
    copy_operand(solver, OPERAND_A, from, a);
    if (solver->system.assumption == ASSUME_GENERAL) {
        /* Columns that are a power of two apart would compete for the same places in the cache. */
        int64_t pitch = a.rows + (a.rows % 256 ? 0 : 32), cols = min_i64(steps, solver->panel_cols);
        struct place panel = builder_scratch(solver->builder, a.at.dtype, a.count * cols * pitch);
        solver->panel = transpose_of(dense_block(panel, a.count, cols, pitch), false);
        if (team_for(solver, a.rows) > 1)
            open_mailbox(solver, 2 * a.count * (solver->items + 1) * (solver->leaf + 1));
    }
    if (solver->system.assumption >= ASSUME_LOWER && !solver->system.has_unit_diagonal)
        build_spans(solver, "check_diagonal", a.count, 16, a, a);
    return solver->system.assumption >= ASSUME_LOWER || factor_columns(solver, a, 0, steps, a.cols - steps);
}

/* The factors for a solve, with LU's order of rows behind them. Those of a stored matrix are a derived copy, whose key
   has the precision that was asked for: factors that had to take the IEEE path need not find that out again. */
static bool factor_or_recall(struct solver *solver, struct place from, struct block *factors)
{
    struct plan *plan = &solver->builder->solution->plan;
    const struct problem *problem = solver->problem;
    int64_t size = solver->system.rows, count = solver->system.a_count;
    struct matrix a = {from.buffer, from.dtype, from.offset, problem->outer.at[0].strides[TENSOR_A], .conj = from.conj};
    a.row_stride = problem->a_only.at[0].strides[TENSOR_A];
    a.col_stride = problem->a_only.at[1].strides[TENSOR_A];
    a.is_stored = from.is_stored && (count == 1 || problem->outer.count == 1);
    int buffer =
        plan_derive_matrix(plan, &a, (struct derived_shape){count, size, size, .coupled_rows = size},
                           count * size * (size + 1) * (int64_t)dtype_size(problem->dtype), "%s factors %d %d %d %d",
                           dtype_name(problem->dtype), solver->system.assumption, solver->system.has_unit_diagonal,
                           problem->method.family, (int)problem->own[SOLVE_PRECISION].integer);
    solver->order = (struct place){buffer, count * size * size, .dtype = problem->dtype};
    *factors = dense_block(solver->order, count, size, size);
    if (plan->incomplete || plan->buffers[buffer].has_fillers)
        return true;
    int first_launch = plan->launch_count;
    solver->pivots = builder_scratch(solver->builder, DTYPE_I64, count * size);
    bool is_built = factor(solver, from, *factors);
    plan_mark_fillers(plan, buffer, first_launch);
    return is_built;
}

static bool solve(struct solver *solver, const struct place *places, struct block x)
{
    enum assumption assumption = solver->system.assumption;
    struct block a, b = x;
    if (!factor_or_recall(solver, places[OPERAND_A], &a))
        return false;
    if (assumption == ASSUME_GENERAL)
        b.at.buffer = builder_scratch(solver->builder, x.at.dtype, x.count * x.rows * x.cols).buffer;
    copy_operand(solver, OPERAND_B, places[OPERAND_B], b);
    if (assumption == ASSUME_GENERAL)
        build_spans(solver, "gather_rows", x.count * x.rows, 4, b, x);
    struct block upper = assumption == ASSUME_POSITIVE ? transpose_of(a, true) : a;
    upper.is_upper = true;
    upper.has_unit_diagonal = solver->system.has_unit_diagonal;
    a.has_unit_diagonal = solver->system.has_unit_diagonal || assumption == ASSUME_GENERAL;
    return (assumption == ASSUME_UPPER || substitute(solver, a, x)) &&
           (assumption == ASSUME_LOWER || substitute(solver, upper, x));
}

bool build_system(struct builder *builder, const struct problem *problem, const struct place *places, struct error *err)
{
    const struct device_caps *caps = &builder->target->caps;
    const struct system system = system_of(problem);
    /* Checked first, since zero strides can make a small operand into a system that takes long even to plan. */
    int64_t size_bytes = saturating_mul(saturating_mul(system.a_count, system.rows),
                                        saturating_mul(system.cols, (int64_t)dtype_size(problem->dtype)));
    if (size_bytes > caps->max_alloc_bytes)
        return error_set(err, ERROR_DEVICE_LIMIT, "a takes %lld bytes but max_alloc_bytes on %s is %lld",
                         (long long)size_bytes, caps->name, (long long)caps->max_alloc_bytes);
    if (max_i64(system.batch * system.rows, system.result_cols) > 1 << 30)
        return error_set(err, ERROR_DEVICE_LIMIT, "a whole batch may have at most 2^30 rows, and as many columns");
    struct solver solver = {builder, problem, system, err, .pivots = places[PLACE_INDICES]};
    struct block result = dense_block(places[PLACE_RESULT], system.batch, system.rows, system.result_cols);
    choose_program(&solver, problem->dtype);
    solution_report(builder->solution, &solve_kernel);
    bool is_built = system.solves ? solve(&solver, places, result) : factor(&solver, places[OPERAND_A], result);
    if (!system.solves && system.assumption == ASSUME_POSITIVE)
        build_leaf(&solver, "clear_upper", result.count * result.rows, solver.items, (double)size_bytes, result,
                   result);
    return is_built;
}
