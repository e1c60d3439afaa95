/* The elementwise step: sums, copies between layouts and types, scaling and activations. */
#include "base/arith.h"
#include "gemm/draft.h"

/* An item takes every `lanes`-th element of a stretch of the innermost loop, so it divides its index only once. */
struct layout {
    const struct combination *combination;
    struct loops loops;
    int64_t lanes, stretch;
};

static void add_strided(struct launch *launch, const struct layout *layout, const struct place *place,
                        enum tensor tensor)
{
    int64_t strides[COUNT_OF(layout->loops.at)] = {0};
    for (int i = 0; i < layout->loops.count; i++)
        strides[i] = layout->loops.at[i].strides[tensor];
    launch_buffer(launch, place->buffer);
    launch_int(launch, place->dtype);
    launch_int(launch, place->conj);
    launch_long(launch, place->offset);
    launch_value(launch, strides, sizeof strides);
}

static void add_arguments(struct launch *launch, const void *context)
{
    const struct layout *layout = context;
    const struct combination *combination = layout->combination;
    int64_t extents[COUNT_OF(layout->loops.at)] = {0};
    for (int i = 0; i < layout->loops.count; i++)
        extents[i] = layout->loops.at[i].extent;
    launch_int(launch, layout->loops.count);
    launch_value(launch, extents, sizeof extents);
    launch_long(launch, layout->lanes);
    launch_long(launch, layout->stretch);
    add_strided(launch, layout, &combination->x, combination->x_strides);
    add_strided(launch, layout, &combination->y, combination->y_strides);
    launch_buffer(launch, combination->out.buffer);
    launch_int(launch, combination->out.dtype);
    enum dtype accumulator = dtype_accumulator(combination->out.dtype);
    launch_scalar(launch, accumulator, combination->alpha);
    launch_scalar(launch, accumulator, combination->beta);
    launch_scalar(launch, accumulator, combination->constant);
    launch_int(launch, combination->activation);
}

static double element_ns(const struct combination *combination)
{
    bool converts_f16 = combination->x.dtype == DTYPE_F16 || combination->out.dtype == DTYPE_F16;
    return 3 + (converts_f16 ? 5 : 0) + (combination->activation == ACTIVATION_GELU ? 30 : 0);
}

void draft_combination(struct draft *draft, const struct combination *combination)
{
    unsigned read = (scalar_is_zero(combination->alpha) ? 0 : 1U << combination->x_strides) |
                    (scalar_is_zero(combination->beta) ? 0 : 1U << combination->y_strides);
    struct layout layout = {.combination = combination, .loops = loops_merged(&combination->loops, read)};
    if (layout.loops.count == 0)
        layout.loops.at[layout.loops.count++] = (struct axis){.extent = 1};

    /* A GPU's neighbouring items should touch neighbouring elements; a CPU's item should have a long run to itself. */
    int64_t width = layout.loops.at[layout.loops.count - 1].extent;
    bool is_cpu = draft->target->caps.type == DEVICE_TYPE_CPU;
    layout.lanes = is_cpu ? 1 : min_i64(32, width);
    layout.stretch = min_i64(width, is_cpu ? 4096 : 256);
    int64_t stretches = saturating_mul(loops_size(&layout.loops) / width, divide_up(width, layout.stretch));

    draft->solution->step_dtypes[STEP_COMBINATION] |= DTYPE_BIT(combination->out.dtype);
    int program = plan_program(&draft->solution->plan, "kernels/combine.cl", "-DDTYPE=%d",
                               dtype_accumulator(combination->out.dtype));
    double item_ns =
        20.0 * layout.loops.count + (double)divide_up(layout.stretch, layout.lanes) * element_ns(combination);
    draft_sweep(draft, &(struct sweep){program, "combine", saturating_mul(stretches, layout.lanes), item_ns,
                                       add_arguments, &layout});
}
