/* Dense copies of a tensor, in its own type or another. The copy of a stored matrix is a derived buffer. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "plan/builder.h"

/* A work-item converts this many elements on a CPU. On a GPU it converts one, so that accesses coalesce. */
enum { CPU_STRETCH = 2048, ELEMENT_NS = 5 };

void build_conversion(struct builder *builder, struct place from, const struct axes *axes, struct place to)
{
    struct plan *plan = &builder->solution->plan;
    const struct axes merged = axes_merged(axes, 1U << TENSOR_A);
    int64_t extents[PROBLEM_MAX_AXES] = {1}, strides[PROBLEM_MAX_AXES] = {0};
    for (int i = 0; i < merged.count; i++) {
        extents[i] = merged.at[i].extent;
        strides[i] = merged.at[i].strides[TENSOR_A];
    }
    builder_use(builder, &conversion_kernel, to.dtype, 0);
    int64_t count = axes_size(axes), stretch = builder->target->caps.type == DEVICE_TYPE_CPU ? CPU_STRETCH : 1;
    int status = plan_status_buffer(plan);
    int program = plan_program(plan, "kernels/common/convert.cl", "-DDTYPE=%d", DTYPE_I64);
    struct sweep sweep = builder_sweep(builder, program, "convert_elements", divide_up(count, stretch),
                                       (double)(ELEMENT_NS * min_i64(stretch, count)));
    sweep.step_rows = stretch;
    BUILD_SWEEP(builder, &sweep, ARG_LONG(stretch), ARG_LONG(count), ARG_INT(max_i64(merged.count, 1)),
                ARG_VECTOR(extents), ARG_VECTOR(strides), ARG_BUFFER(from.buffer), ARG_LONG(from.offset),
                ARG_INT(from.dtype), ARG_BUFFER(to.buffer), ARG_INT(to.dtype), ARG_BUFFER(status),
                ARG_INT(PLAN_STATUS_MISFIT + builder->step));
}

static int derive(struct builder *builder, struct place from, const struct axes *axes, enum dtype dtype,
                  int64_t size_bytes)
{
    struct plan *plan = &builder->solution->plan;
    const struct axes merged = axes_merged(axes, 1U << TENSOR_A);
    if (merged.count == 1) {
        const struct matrix column = {from.buffer,       from.dtype,
                                      from.offset,       .row_stride = merged.at->strides[TENSOR_A],
                                      .conj = from.conj, .is_stored = true};
        int buffer = plan_derive_matrix(plan, &column, (struct derived_shape){1, merged.at->extent, .cols = 1},
                                        size_bytes, "dense %s", dtype_name(dtype));
        if (!plan->incomplete)
            plan->buffers[buffer].rows_are_elements = true;
        return buffer;
    }
    char layout[LAYOUT_KEY_BYTES + 64];
    int length = snprintf(layout, sizeof layout, "dense %s of %s%s at %" PRId64, dtype_name(dtype),
                          from.conj ? "conjugate " : "", dtype_name(from.dtype), from.offset);
    for (int i = 0; i < axes->count && length < LAYOUT_KEY_BYTES; i++)
        length += snprintf(layout + length, sizeof layout - (size_t)length, " %" PRId64 ":%" PRId64, axes->at[i].extent,
                           axes->at[i].strides[TENSOR_A]);
    return plan_derive(plan, from.buffer, size_bytes, layout, (struct source_rows){0});
}

struct place build_copy(struct builder *builder, struct place from, const struct axes *axes, enum dtype dtype)
{
    int64_t size_bytes = saturating_mul(axes_size(axes), (int64_t)dtype_size(dtype));
    struct place to = {.dtype = dtype, .is_stored = from.is_stored};
    /* A dry run may be a trial with a plan of its own, which does not have the source buffer. */
    to.buffer = from.is_stored && !builder->is_dry ? derive(builder, from, axes, dtype, size_bytes)
                                                   : plan_scratch(&builder->solution->plan, size_bytes);
    builder->filling = from.is_stored ? &to : NULL;
    if (dtype_accumulator(from.dtype) == dtype_accumulator(dtype) && dtype_holds_all(dtype, from.dtype)) {
        build_elementwise(builder,
                          &(struct contraction){{from, [TENSOR_OUT] = to}, *axes, .alpha = scalar_from_integer(1)});
    } else {
        build_conversion(builder, from, axes, to);
        to.conj = from.conj;
    }
    builder->filling = NULL;
    return to;
}

void build_operand_conversions(struct builder *builder, struct problem *problem, struct place *places,
                               unsigned operands)
{
    struct place source = {0}, copy = {0};
    struct axes copied = {0};
    for (enum operand operand = OPERAND_A; operand < MAX_OPERANDS; operand++) {
        enum dtype dtype = problem_dtype_for(problem, operand);
        if (!(operands >> operand & 1) || !problem->operands[operand].is_read || places[operand].dtype == dtype)
            continue;
        struct operand_axis axes[PROBLEM_MAX_AXES];
        int count = problem_axes_of(problem, operand, axes);
        struct axes loops = {0};
        for (int i = 0; i < count; i++)
            axes_add(&loops, (struct axis){axes[i].extent, {[TENSOR_A] = *axes[i].stride}});
        /* A matrix and its transpose share one copy. No conversion conjugates. */
        if (copy.dtype != dtype || !places_match(&source, &places[operand]) ||
            memcmp(copied.at, loops.at, sizeof loops.at) != 0)
            copy = build_copy(builder, places[operand], &loops, dtype);
        source = places[operand];
        copied = loops;
        copy.conj = source.conj;
        places[operand] = copy;
        axes_make_dense(&loops, TENSOR_A, 1);
        for (int i = 0; i < count; i++)
            *axes[i].stride = loops.at[i].strides[TENSOR_A];
    }
}
