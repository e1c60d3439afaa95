/* A plan in the making, and the pieces from which the planner builds it. */
#pragma once

#include "graph/operation.h"
#include "plan/solution.h"
#include "recipes/target.h"

/* A kernel cannot be interrupted, so this is how long other jobs, and a cancellation, may have to wait. */
#define PLAN_MAX_SLICE_S 0.15

/* Bounds the plan's own memory; at full slices this is hours of work. */
enum { PLAN_MAX_SLICES = 100000 };

/* A plan's first buffer, which has no bytes: the place of what is never read. */
enum { NO_BUFFER };

struct builder {
    const struct target *target;
    struct method method;
    struct solution *solution;
    bool is_dry; /* only the estimate is wanted */
    double slice_s;
    double filling_s; /* of the sweeps that the estimate leaves out */
    int piece_count;
    int step;                    /* of the problem in hand */
    const struct place *filling; /* the derived copy that sweeps are now making, which later jobs find ready */
};

/* Nested loops, outermost first: a problem's outer and inner axes together fit. */
struct loops {
    int count;
    struct axis at[2 * PROBLEM_MAX_AXES];
};

/* Where a tensor is; loops give its strides. */
struct place {
    int buffer;
    int64_t offset;
    enum dtype dtype;
    bool conj;
    bool is_stored; /* as in struct matrix */
};

/* A problem's places: those of its operands, and then those of its outputs. */
enum place_index {
    PLACE_RESULT = MAX_OPERANDS + OUTPUT_RESULT,
    PLACE_INDICES = MAX_OPERANDS + OUTPUT_INDICES,
    PLACE_LINEAR = MAX_OPERANDS + OUTPUT_LINEAR,
    PLACE_COUNT
};

/* Appends the axis, unless its extent is 1. */
void loops_add(struct loops *loops, struct axis axis);
void loops_add_all(struct loops *loops, const struct loops *more);
struct loops loops_from_axes(const struct axes *axes);
int64_t loops_size(const struct loops *loops);

/* Joins neighbours that step as one in every tensor of the mask (1 << tensor). */
struct loops loops_merged(const struct loops *loops, unsigned tensors);

/* Gives the tensor row-major strides over the loops, the innermost being `stride`; returns the next stride outwards. */
int64_t loops_make_dense(struct loops *loops, enum tensor tensor, int64_t stride);

struct place builder_scratch(struct builder *builder, enum dtype dtype, int64_t element_count);

/* A dry builder with a solution of its own, for comparing ways to do one thing. Out of memory, it has no solution, and
   the builder's own plan is incomplete. */
struct builder builder_begin_trial(const struct builder *builder);

/* Its estimate, or INFINITY unless it was built. */
double builder_end_trial(struct builder *trial, bool was_built);

/* Notes a kernel that the plan launches, so that the device tests it first. See struct kernel_use. */
void builder_use(struct builder *builder, const struct kernel *kernel, enum dtype dtype, uint32_t variant);

/* Counts work that is about to be appended, first starting a new slice if it would overfill this one. */
void builder_spend(struct builder *builder, double seconds);

/* A kernel over independent items, in as many launches as keep each within a slice. Its first two arguments are the
   range of items to do. */
struct sweep {
    int program;
    const char *kernel;
    int64_t item_count, next_item;
    int64_t group_size, items_per_group;
    double item_s, launch_s;
};

/* A sweep with a work-item for each item, which takes a CPU core item_ns. */
struct sweep builder_sweep(const struct builder *builder, int program, const char *kernel, int64_t item_count,
                           double item_ns);

/* Appends the sweep's next launch, to which the caller adds the other arguments. NULL when none is left. */
struct launch *builder_next_launch(struct builder *builder, struct sweep *sweep);

/* out = activation(alpha * sum over terms of x * z + beta * y), or `constant` if both factors are zero. z is 1 unless
   it `multiplies`. out is dense in the loops' order, of which at most 16 may be left once neighbours are merged. */
struct elementwise {
    struct loops loops;
    struct place x, y, z, out;
    enum tensor x_strides, y_strides, z_strides;
    bool multiplies;
    struct axis terms; /* zeroed for a single one. With more, x, y and z need strides of their own, and not out's */
    struct scalar alpha, beta, constant;
    enum activation activation;
};

extern const struct kernel elementwise_kernel, conversion_kernel;

void build_elementwise(struct builder *builder, const struct elementwise *elementwise);

/* The tensor's elements in the loops' order, as a dense array of any computable type. */
struct place build_copy(struct builder *builder, struct place from, const struct loops *loops, enum tensor tensor,
                        enum dtype dtype);

/* The kernel behind such a copy where the elementwise one cannot make it. */
void build_conversion(struct builder *builder, struct place from, const struct loops *loops, enum tensor tensor,
                      struct place to);

/* Chooses a recipe and cuts the work into blocks. */
bool build_gemm(struct builder *builder, const struct gemm *gemm, struct error *err);

/* Whether those blocks would add to one another through out, which a 16-bit out would round each time. */
bool gemm_cuts_sum(const struct builder *builder, const struct gemm *gemm);

/* Whether a recipe that applies the gemm's activation itself beats the best that does not, with a pass after it. */
bool gemm_fuses_activation(const struct builder *builder, const struct gemm *gemm);

/* Makes a copy of an operand that is not in the type in which the problem uses it, and points the place and the
   problem's strides at that. The copy has the axes in the same order in memory, and a broadcast stays one. */
void build_operand_conversion(struct builder *builder, struct problem *problem, enum operand operand,
                              struct place *place);
