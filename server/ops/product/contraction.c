#include "ops/product/contraction.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "ops/product/mirror.h"

/* Below this many multiply-adds, launches take most of the time. One gemm is then best, since it can be batched. */
enum { LEAST_WORK_TO_COMPARE = 1 << 16 };

static int compare_by_strides(const void *left, const void *right)
{
    const int64_t *a = ((const struct axis *)left)->strides, *b = ((const struct axis *)right)->strides;
    int tensor = llabs(a[TENSOR_A]) != llabs(b[TENSOR_A]) ? TENSOR_A : TENSOR_B;
    return (llabs(a[tensor]) < llabs(b[tensor])) - (llabs(a[tensor]) > llabs(b[tensor]));
}

struct axes summed_axes(const struct axes *inner)
{
    struct axes sorted = *inner;
    qsort(sorted.at, (size_t)sorted.count, sizeof sorted.at[0], compare_by_strides);
    return axes_merged(&sorted, 1 << TENSOR_A | 1 << TENSOR_B);
}

/* Returns a contraction of the same operands over these axes, with no epilogue, which writes to dense scratch. */
static struct contraction first_stage(struct builder *builder, const struct contraction *contraction,
                                      const struct axes *outer, const struct axes *inner)
{
    const struct place *places = contraction->places;
    struct contraction sums = {{places[TENSOR_A], places[TENSOR_B]}, *outer, *inner, .alpha = scalar_from_integer(1)};
    sums.places[TENSOR_C].dtype = dtype_accumulator(places[TENSOR_OUT].dtype);
    sums.places[TENSOR_OUT] = builder_scratch(builder, sums.places[TENSOR_C].dtype, axes_size(outer));
    for (int i = 0; i < outer->count; i++)
        sums.outer.at[i].strides[TENSOR_C] = 0;
    axes_make_dense(&sums.outer, TENSOR_OUT, 1);
    return sums;
}

/* Avoids copying operands whose summed axes do not merge. One axis is summed first while the others count as result
   axes, placed before or after the real ones to match their likely order in memory. A second pass sums those. */
static bool build_axis_by_axis(struct builder *builder, const struct contraction *contraction, bool innermost_first,
                               struct error *err)
{
    const struct axes *all = &contraction->inner;
    int first = innermost_first ? all->count - 1 : 0;
    struct axes outer = innermost_first ? (struct axes){0} : contraction->outer;
    for (int i = 0; i < all->count; i++)
        if (i != first)
            axes_add(&outer, all->at[i]);
    if (innermost_first)
        axes_add_all(&outer, &contraction->outer);
    struct contraction sums = first_stage(builder, contraction, &outer, &(struct axes){1, {all->at[first]}});
    if (!build_contraction(builder, &sums, err))
        return false;
    struct contraction epilogue = epilogue_of(contraction, sums.places[TENSOR_OUT]);
    int64_t terms = axes_size(all) / all->at[first].extent;
    int64_t size = axes_make_dense(&epilogue.outer, TENSOR_A, innermost_first ? 1 : terms);
    axes_add(&epilogue.inner, (struct axis){terms, {[TENSOR_A] = innermost_first ? size : 1}});
    build_elementwise(builder, &epilogue);
    return true;
}

/* The axes of the result along which a or b changes. */
static struct axes varying_axes(const struct contraction *contraction)
{
    struct axes varying = {0};
    for (int i = 0; i < contraction->outer.count; i++)
        if (!axis_is_broadcast(&contraction->outer.at[i]))
            axes_add(&varying, contraction->outer.at[i]);
    return varying;
}

/* Where the result repeats along an axis, computes it once and broadcasts it, rather than expand an operand. */
static bool build_repeated(struct builder *builder, const struct contraction *contraction, struct error *err)
{
    struct axes varying = varying_axes(contraction);
    struct contraction sums = first_stage(builder, contraction, &varying, &contraction->inner);
    if (!build_contraction(builder, &sums, err))
        return false;
    struct contraction epilogue = epilogue_of(contraction, sums.places[TENSOR_OUT]);
    const struct axis *next = sums.outer.at;
    for (struct axis *axis = epilogue.outer.at; axis < epilogue.outer.at + epilogue.outer.count; axis++)
        axis->strides[TENSOR_A] = axis_is_broadcast(axis) ? 0 : next++->strides[TENSOR_OUT];
    build_elementwise(builder, &epilogue);
    return true;
}

static bool build_way(struct builder *builder, const struct contraction *contraction, enum way way, struct error *err)
{
    if (way == WAY_INNERMOST_FIRST || way == WAY_OUTERMOST_FIRST)
        return build_axis_by_axis(builder, contraction, way == WAY_INNERMOST_FIRST, err);
    if (way == WAY_REPEATED)
        return build_repeated(builder, contraction, err);
    if (way != WAY_ELEMENTWISE)
        return build_as_matrices(builder, contraction, way, err);
    build_elementwise(builder, contraction);
    return true;
}

/* Returns a mask with 1 << way for each way that is worth comparing. */
static unsigned possible_ways(const struct builder *builder, const struct contraction *contraction)
{
    struct matrix_fit fit = matrix_fit_of(contraction);
    if (saturating_mul(axes_size(&contraction->outer), axes_size(&contraction->inner)) < LEAST_WORK_TO_COMPARE)
        return 1U << (fit.fits_as_batches ? WAY_GEMM_OF_BATCHES : WAY_GEMM);
    bool may_skip_recipes = method_is_free(&builder->method) && !caps_lanes_are_items(&builder->target->caps);
    if (may_skip_recipes && contraction->inner.count == 0)
        return 1U << WAY_ELEMENTWISE;
    int summed = contraction->inner.count, kept = contraction->outer.count;
    bool has_stages = summed > 1 && summed + kept <= PROBLEM_MAX_AXES;
    /* A batch that promises each job the bits that it gets alone must not change its way. */
    bool may_mirror =
        fit.is_gram && !fit.is_narrow && !contraction->keeps_batch &&
        target_has_kernel(builder->target, &mirror_kernel, dtype_accumulator(contraction->places[TENSOR_A].dtype));
    return (unsigned)may_mirror << WAY_GEMM_OF_TRIANGLE | (unsigned)!fit.is_interleaved << WAY_GEMM |
           (unsigned)fit.fits_as_batches << WAY_GEMM_OF_BATCHES | (unsigned)fit.is_scattered << WAY_GEMM_OF_COPIES |
           (unsigned)(may_skip_recipes && summed == 1 && kept < PROBLEM_MAX_AXES && fit.is_narrow) << WAY_ELEMENTWISE |
           (unsigned)has_stages << WAY_INNERMOST_FIRST | (unsigned)has_stages << WAY_OUTERMOST_FIRST |
           (unsigned)(!fit.fits && varying_axes(contraction).count < kept) << WAY_REPEATED;
}

/* A weighted time. The elementwise kernel's estimates are not tuned, so it must win clearly, and the naive recipe's
   ignore strides. Copying a stored matrix counts although it happens once, because the copy keeps its memory. */
static double cost_of(const struct builder *builder, const struct contraction *contraction, enum way way)
{
    struct builder trial = builder_begin_trial(builder);
    bool was_built = trial.solution && build_way(&trial, contraction, way, &(struct error){0});
    bool is_naive = was_built && trial.solution->family == FAMILY_NAIVE;
    return (builder_end_trial(&trial, was_built) + trial.filling_s) * (is_naive ? 4 : way == WAY_ELEMENTWISE ? 1.3 : 1);
}

bool build_contraction(struct builder *builder, const struct contraction *given, struct error *err)
{
    struct contraction contraction = *given;
    contraction.inner = summed_axes(&given->inner);
    unsigned ways = possible_ways(builder, &contraction);
    enum way best = (enum way)__builtin_ctz(ways);
    double least = INFINITY;
    for (enum way way = best; way < CONTRACTION_WAY_COUNT && (ways & (ways - 1)); way++) {
        double cost = ways >> way & 1 ? cost_of(builder, &contraction, way) : INFINITY;
        if (cost < least) {
            best = way;
            least = cost;
        }
    }
    builder->solution->plan.ways |= 1U << best;
    return build_way(builder, &contraction, best, err);
}
