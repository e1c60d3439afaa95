/* The launches for one problem: conversions, sums over one operand's own axes, the product, and top_k. */
#include <inttypes.h>

#include "plan/search.h"
#include "plan/top_k.h"

static bool check_work_group(const struct method *method, const struct device_caps *caps, struct error *err)
{
    int64_t cols = method->work_group[0], rows = method->work_group[1];
    if (cols && method->family != FAMILY_AUTO && method->family != FAMILY_NAIVE)
        return error_set(err, ERROR_BAD_REQUEST, "work_group is for kernel=naive; kernel=%s plans its own",
                         family_name(method->family));
    if (cols && rows > caps->max_work_group_size / cols)
        return error_set(err, ERROR_DEVICE_LIMIT,
                         "work_group=%" PRId64 "x%" PRId64 " has %.0f items but max_work_group_size on %s is %" PRId64,
                         cols, rows, (double)cols * (double)rows, caps->name, caps->max_work_group_size);
    if (cols > caps->max_work_item_sizes[0] || rows > caps->max_work_item_sizes[1])
        return error_set(err, ERROR_DEVICE_LIMIT,
                         "work_group=%" PRId64 "x%" PRId64 " is over the largest extents on %s, %" PRId64 "x%" PRId64,
                         cols, rows, caps->name, caps->max_work_item_sizes[0], caps->max_work_item_sizes[1]);
    return true;
}

static bool check_device(const struct problem *problem, const struct target *target, struct error *err)
{
    const struct device_caps *caps = &target->caps;
    if (!caps->has_f64 && (problem->dtype == DTYPE_F64 || problem->dtype == DTYPE_C128))
        return error_set(err, ERROR_UNSUPPORTED, "%s has no %s; try dtype=%s", caps->name, dtype_name(problem->dtype),
                         problem->dtype == DTYPE_F64 ? "f32" : "c64");
    if (problem->method.device_launch && !caps->has_device_queue)
        return error_set(err, ERROR_UNSUPPORTED, "launch=device needs a device-side queue, and %s has none",
                         caps->name);
    if (!target_serves(target, problem->method.family, problem->dtype))
        return error_set(err, ERROR_UNSUPPORTED, "kernel=%s is not available for %s on %s",
                         family_name(problem->method.family), dtype_name(problem->dtype), caps->name);
    struct view reply = problem_reply_view(problem);
    reply.dtype = problem->top_k ? DTYPE_I64 : reply.dtype;
    if (view_size_bytes(&reply) > caps->max_alloc_bytes)
        return error_set(err, ERROR_DEVICE_LIMIT,
                         "the result takes %" PRId64 " bytes but max_alloc_bytes on %s is %" PRId64,
                         view_size_bytes(&reply), caps->name, caps->max_alloc_bytes);
    return check_work_group(&problem->method, caps, err);
}

/* Moves the operand's own axes into `own`, with its strides as a's, and gives it dense strides over them. */
static int64_t take_own_axes(struct loops *loops, enum tensor tensor, struct loops *own, int64_t stride)
{
    for (int i = loops->count - 1; i >= 0; i--) {
        struct axis *axis = &loops->at[i];
        if (axis->strides[tensor] == 0)
            continue;
        for (int moved = own->count++; moved > 0; moved--)
            own->at[moved] = own->at[moved - 1];
        own->at[0] = (struct axis){axis->extent, {[TENSOR_A] = axis->strides[tensor], [TENSOR_OUT] = stride}};
        axis->strides[tensor] = stride;
        stride *= axis->extent;
    }
    return stride;
}

/* Integers wrap. */
static struct scalar times(struct scalar value, int64_t count, enum dtype accumulator)
{
    uint64_t bits = (uint64_t)value.integer * (uint64_t)count;
    if (dtype_is_integer(accumulator))
        return scalar_from_integer(accumulator == DTYPE_I32 ? (int32_t)bits : (int64_t)bits);
    return (struct scalar){.re = value.re * (double)count};
}

/* Replaces an operand by its sum over the axes that it alone has, as a product with ones, in the accumulator's type.
   Summing a broadcast is a multiplication. */
static bool sum_first(struct builder *builder, struct contraction *main, enum tensor tensor, const struct axes *summed,
                      struct error *err)
{
    builder->solution->plan.ways |= 1U << WAY_SUM_FIRST;
    struct place operand = main->places[tensor];
    struct contraction sum = {.places = {[TENSOR_A] = operand}, .alpha = scalar_from_integer(1)};
    for (const struct axis *axis = summed->at; axis < summed->at + summed->count; axis++) {
        if (axis->strides[tensor] != 0)
            loops_add(&sum.inner, (struct axis){axis->extent, {[TENSOR_A] = axis->strides[tensor]}});
        else
            sum.alpha = times(sum.alpha, axis->extent, dtype_accumulator(operand.dtype));
    }
    int64_t count = take_own_axes(&main->outer, tensor, &sum.outer, take_own_axes(&main->inner, tensor, &sum.outer, 1));
    main->places[tensor] = sum.places[TENSOR_OUT] = builder_scratch(builder, dtype_accumulator(operand.dtype), count);
    if (sum.inner.count == 0 || scalar_is_zero(sum.alpha)) {
        build_elementwise(
            builder,
            &(struct elementwise){.loops = sum.outer, .x = operand, .out = main->places[tensor], .alpha = sum.alpha});
        return true;
    }
    sum.places[TENSOR_B] = builder_scratch(builder, operand.dtype, 1);
    build_elementwise(builder, &(struct elementwise){.out = sum.places[TENSOR_B], .constant = scalar_from_integer(1)});
    return build_contraction(builder, &sum, err);
}

static bool build_product(struct builder *builder, const struct problem *problem, struct contraction *contraction,
                          struct error *err)
{
    bool widens =
        (problem->a_only.count || problem->b_only.count) && dtype_accumulator(problem->dtype) != problem->dtype;
    /* The caller's choices are about the product; these sums take whatever is quickest and exact to the bound. */
    builder->method = (struct method){.precision = PRECISION_IEEE};
    if ((problem->a_only.count || widens) && !sum_first(builder, contraction, TENSOR_A, &problem->a_only, err))
        return false;
    if ((problem->b_only.count || widens) && !sum_first(builder, contraction, TENSOR_B, &problem->b_only, err))
        return false;
    builder->method = problem->method;
    if (widens && !target_serves(builder->target, builder->method.family, dtype_accumulator(problem->dtype)))
        builder->method.family = FAMILY_AUTO;
    /* The caller allowed rounding f32 operands, not the sums of halves. */
    if (widens && builder->method.precision == PRECISION_TF32)
        builder->method.precision = PRECISION_FULL;
    return build_contraction(builder, contraction, err);
}

static bool build_values(struct builder *builder, const struct problem *problem,
                         const struct place places[TENSOR_COUNT], struct error *err)
{
    struct contraction contraction = {
        .places = {places[TENSOR_A], places[TENSOR_B], places[TENSOR_C], places[TENSOR_OUT]},
        .outer = loops_from_axes(&problem->outer),
        .inner = loops_from_axes(&problem->inner),
        .alpha = problem->alpha,
        .beta = problem->beta,
        .activation = problem->activation};
    if (!problem->is_sum && !scalar_is_zero(problem->alpha))
        return build_product(builder, problem, &contraction, err);
    enum tensor addend = problem->is_sum ? TENSOR_B : TENSOR_C;
    build_elementwise(builder, &(struct elementwise){.loops = contraction.outer,
                                                     .x = places[TENSOR_A],
                                                     .y = places[addend],
                                                     .out = places[TENSOR_OUT],
                                                     .x_strides = TENSOR_A,
                                                     .y_strides = addend,
                                                     .alpha = problem->alpha,
                                                     .beta = problem->beta,
                                                     .activation = problem->activation});
    return true;
}

/* The copy has the operand's axes in the same order in memory, and a broadcast stays one. */
static void convert_operand(struct builder *builder, struct problem *problem, enum operand operand, struct place *place)
{
    struct axis *axes[PROBLEM_MAX_AXES];
    int count = problem_axes_of(problem, operand, axes);
    struct loops loops = {0};
    for (int i = 0; i < count; i++)
        loops_add(&loops, (struct axis){axes[i]->extent, {[TENSOR_A] = axes[i]->strides[operand]}});
    *place = build_copy(builder, *place, &loops, TENSOR_A, problem_dtype_for(problem, operand));
    loops_make_dense(&loops, TENSOR_A, 1);
    for (int i = 0; i < count; i++)
        axes[i]->strides[operand] = loops.at[i].strides[TENSOR_A];
}

/* Converts each operand that needs it, but for `spared`, which is OPERAND_COUNT for none. */
static bool build_converted(struct builder *builder, struct problem problem, const struct place given[TENSOR_COUNT],
                            enum operand spared, struct error *err)
{
    struct place places[TENSOR_COUNT] = {given[TENSOR_A], given[TENSOR_B], given[TENSOR_C], given[TENSOR_OUT]};
    for (enum operand operand = OPERAND_A; operand < OPERAND_COUNT; operand++)
        if (operand != spared && places[operand].dtype != problem_dtype_for(&problem, operand))
            convert_operand(builder, &problem, operand, &places[operand]);
    return build_values(builder, &problem, places, err);
}

static double try_sparing(const struct builder *builder, const struct problem *problem,
                          const struct place places[TENSOR_COUNT], enum operand spared)
{
    struct builder trial = builder_begin_trial(builder);
    struct error ignored;
    return builder_end_trial(&trial, trial.solution && build_converted(&trial, *problem, places, spared, &ignored));
}

/* Some recipes read one operand of an f32 product from halves, which moves half the bytes and needs no copy. */
static enum operand choose_spared(const struct builder *builder, const struct problem *problem,
                                  const struct place places[TENSOR_COUNT])
{
    if (problem->dtype != DTYPE_F32 || problem->is_sum || problem->a_only.count || problem->b_only.count)
        return OPERAND_COUNT;
    enum operand half = dtype_is_half(places[OPERAND_B].dtype) ? OPERAND_B : OPERAND_A;
    bool gains = dtype_is_half(places[half].dtype) &&
                 try_sparing(builder, problem, places, half) < try_sparing(builder, problem, places, OPERAND_COUNT);
    return gains ? half : OPERAND_COUNT;
}

/* Summed axes that do not merge may be copied, which would spell a broadcast out. One along which an operand does not
   change is in effect the other's own. */
static void set_broadcasts_apart(struct problem *problem)
{
    struct axes all = problem->inner;
    struct loops inner = loops_from_axes(&all);
    if (summed_loops(&inner).count <= 1)
        return;
    problem->inner.count = 0;
    for (const struct axis *axis = all.at; axis < all.at + all.count; axis++) {
        struct axes *axes = axis->strides[TENSOR_B] == 0   ? &problem->a_only
                            : axis->strides[TENSOR_A] == 0 ? &problem->b_only
                                                           : &problem->inner;
        axes->at[axes->count++] = *axis;
    }
}

static bool build_whole(struct builder *builder, const struct problem *problem, const struct place places[TENSOR_COUNT],
                        struct error *err)
{
    struct problem arranged = *problem;
    set_broadcasts_apart(&arranged);
    return build_converted(builder, arranged, places, choose_spared(builder, &arranged, places), err);
}

static bool convert_and_search(struct builder *builder, struct problem problem, const struct place given[TENSOR_COUNT],
                               int indices, struct error *err)
{
    struct place places[TENSOR_COUNT] = {given[TENSOR_A], given[TENSOR_B], given[TENSOR_C], given[TENSOR_OUT]};
    for (enum operand operand = OPERAND_A; operand <= OPERAND_B; operand++)
        if (places[operand].dtype != problem_dtype_for(&problem, operand))
            convert_operand(builder, &problem, operand, &places[operand]);
    return build_search(builder, &problem, places, indices, (struct search_choices){0}, err);
}

bool build_problem(struct builder *builder, const struct problem *problem, const struct place given[TENSOR_COUNT],
                   int indices, struct error *err)
{
    if (!check_device(problem, builder->target, err))
        return false;
    struct view reply = problem_reply_view(problem);
    if (view_element_count(&reply) == 0)
        return true;
    builder->step = problem->step;
    if (problem->is_search)
        return convert_and_search(builder, *problem, given, indices, err);
    return problem->top_k ? build_top_k(builder, problem, given, indices, build_whole, err)
                          : build_whole(builder, problem, given, err);
}
