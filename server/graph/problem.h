/* The planner's unit of work: an operation, its inputs and outputs, and the strided loops that index them. */
#pragma once

#include "graph/step.h"

enum tensor { TENSOR_A, TENSOR_B, TENSOR_C, TENSOR_OUT, TENSOR_COUNT };

/* One loop. A tensor that does not vary along it has stride 0. */
struct axis {
    int64_t extent;
    int64_t strides[TENSOR_COUNT];
};

/* More than a view has, since the intermediate results of an einsum may. Lowering keeps to this many in the result, and
   in all the axes that a copy of either factor could span. */
enum { PROBLEM_MAX_AXES = 16 };

/* Nested loops, outermost first. Axes of extent 1 are left out. */
struct axes {
    int count;
    struct axis at[PROBLEM_MAX_AXES];
};

struct spacing {
    int64_t extent, stride;
};

/* Where a problem finds an operand. It is zeroed if the operand is never read: because alpha or beta is zero, because
   the result is empty, or because a summed axis is empty. In that last case alpha is set to zero. */
struct access {
    bool is_read, is_stored;
    bool conj; /* only for complex types */
    int value;
    enum dtype dtype; /* the type in memory; the problem converts it if it needs another */
    int64_t offset;
    /* Only for an operand that the problem's loops do not index, as any after c: its own elements, and how they
       repeat along the result's first axis. `repeats` is zeroed where the same ones serve all of that. */
    struct spacing elements, repeats;
};

enum output {
    OUTPUT_RESULT,
    OUTPUT_INDICES, /* i64, such as the positions that top_k chose */
    OUTPUT_LINEAR,  /* for the host's checks alone: the result before any activation or top_k */
    OUTPUT_COUNT
};

/* Indices with fewer axes than the result, as pivots have, come in the reply even if the result goes elsewhere. */
static inline bool indices_are_brief(const struct view *indices, const struct view *result)
{
    return indices->rank < result->rank;
}

/*
 * The loops are named for a product, which check/ can compute on the host:
 *     out[outer] = activation(alpha * sum over inner of (sum over a_only of a) * (sum over b_only of b) + beta * c)
 * If a is read and b is not, b counts as 1. For other operations the loops only say which elements are read.
 */
struct problem {
    const struct operation *operation;
    struct access operands[MAX_OPERANDS];
    struct {
        struct view view; /* row-major, with no blob; absent unless it is written */
        int value;
    } outputs[OUTPUT_COUNT];
    struct axes outer;                 /* the result's axes in its own order, so out's strides are row-major */
    struct axes inner, a_only, b_only; /* none when a is never read; an unread operand has zero strides */
    struct view result;                /* the type and shape that the outer axes span, before top_k; no blob */

    /* As in struct step. */
    enum dtype dtype, out_dtype, used_as[MAX_OPERANDS];
    struct scalar alpha, beta, own[OWN_OPTION_MAX];
    enum activation activation;
    int64_t top_k;
    struct method method;
    bool takes_new_rows; /* it may as well be done on more rows of the same stored matrices: see forget_rows */

    /* Its place in a graph. */
    int step;
    bool names_step; /* errors say which step it belongs to */
    bool is_output;  /* the host, or a later job, needs what it writes */
};

static inline bool problem_writes(const struct problem *problem, enum output output)
{
    return view_is_present(&problem->outputs[output].view);
}

static inline bool problem_is_linear(const struct problem *problem)
{
    return problem->activation == ACTIVATION_NONE && problem->top_k == 0;
}

static inline enum dtype problem_dtype_for(const struct problem *problem, enum operand operand)
{
    if (problem->used_as[operand])
        return problem->used_as[operand];
    return operand == OPERAND_C ? problem->out_dtype : problem->dtype;
}

/* An axis of one operand. `stride` points into the problem. */
struct operand_axis {
    int64_t extent, *stride;
};

/* Finds the axes along which an operand varies, the longest stride first, and returns how many there are. */
int problem_axes_of(struct problem *problem, enum operand operand, struct operand_axis axes[PROBLEM_MAX_AXES]);

/* Appends the axis, unless its extent is 1. */
void axes_add(struct axes *axes, struct axis axis);
void axes_add_all(struct axes *axes, const struct axes *more);

/* Merges neighbouring axes whose strides allow that in every tensor of the mask (1 << tensor). */
struct axes axes_merged(const struct axes *axes, unsigned tensors);

/* Gives the tensor row-major strides over the axes, the innermost being `stride`; returns the next stride outwards. */
int64_t axes_make_dense(struct axes *axes, enum tensor tensor, int64_t stride);

/* The product of the extents; saturates at INT64_MAX. */
int64_t axes_size(const struct axes *axes);

/* The count_operations of a product. A multiply-add counts as 2, and a lone multiplication or addition as 1. */
double problem_count_operations(const struct problem *problem, double parts);

/* Sets the outputs: `result` itself or, with top_k, the best values along its last axis and their indices. */
void problem_set_outputs(struct problem *problem);

/* An access to all of an operand's view, for a step that is being lowered. */
static inline struct access access_to(const struct step *step, enum operand operand)
{
    const struct view *view = &step->operands[operand];
    return (struct access){.is_read = true, .value = operand, .dtype = view->dtype, .offset = view->offset};
}
