/* The builder holds a plan while it is being made. Operations append gemms, copies and elementwise passes to it. */
#pragma once

#include "graph/operation.h"
#include "plan/solution.h"
#include "recipes/target.h"

/* A kernel cannot be interrupted, so this is how long other jobs, and a cancellation, may have to wait. */
#define PLAN_MAX_SLICE_S 0.15

/* This bounds the memory of the plan itself. With full slices it allows hours of work. */
enum { PLAN_MAX_SLICES = 100000 };

/* Every plan's first buffer is empty, and stands for operands that are never read. */
enum { NO_BUFFER };

struct builder {
    const struct target *target;
    struct method method;
    struct solution *solution;
    bool is_dry; /* a dry run, which estimates the time and adds no launches */
    double slice_s;
    double filling_s; /* the time to make derived copies, which the estimate leaves out */
    int piece_count;
    int step;                    /* the step of the current problem */
    const struct place *filling; /* the derived copy that the current sweeps write, if any */
};

/* The location and type of a tensor on the device. Its strides are kept in the axes of a contraction. */
struct place {
    int buffer;
    int64_t offset;
    enum dtype dtype;
    bool conj;
    bool is_stored; /* as in struct matrix */
};

/* Whether the same strides would reach the same elements in both. */
static inline bool places_match(const struct place *a, const struct place *b)
{
    return a->buffer == b->buffer && a->offset == b->offset && a->dtype == b->dtype;
}

/* A problem's places: those of its operands, and then those of its outputs. */
enum place_index {
    PLACE_RESULT = MAX_OPERANDS + OUTPUT_RESULT,
    PLACE_INDICES = MAX_OPERANDS + OUTPUT_INDICES,
    PLACE_LINEAR = MAX_OPERANDS + OUTPUT_LINEAR,
    PLACE_COUNT
};

/* A part of a problem that streams through the device: see plan/tiles.h. */
struct problem_tile {
    struct problem problem;
    struct place places[PLACE_COUNT];
    struct range ranges[PLACE_COUNT]; /* of each place's value; none if the tile does not use it */
    int64_t loads[PLACE_COUNT];       /* how many times that range changes in the whole problem, from none */
    int64_t sum_count;                /* of the elements of `sums`; zero unless summed axes are cut */
    bool begins_sum, ends_sum; /* whether it has the first and the last terms. Tiles of one sum follow one another */
    struct place sums;         /* for those tiles to share: dense, and of the accumulator's type */
    int64_t first_col;         /* along top_k's axis. Unless zero, the outputs hold the best of earlier columns */
};

struct place builder_operand(const struct problem *problem, enum operand operand, int buffer, bool is_stored);
struct place builder_scratch(struct builder *builder, enum dtype dtype, int64_t element_count);

/* Returns a dry-run builder with its own solution, for comparing alternatives. If memory is short it has no solution,
   and the plan of `builder` is marked incomplete. */
struct builder builder_begin_trial(const struct builder *builder);

/* Frees the trial, and returns its estimate, or INFINITY if it was not built. */
double builder_end_trial(struct builder *trial, bool was_built);

/* Notes a kernel that the plan launches, so that the device tests it first. See struct kernel_use. */
void builder_use(struct builder *builder, const struct kernel *kernel, enum dtype dtype, uint32_t variant);

/* Adds to the estimate the work that is about to be appended. Starts a new slice if that would overfill this one. */
void builder_spend(struct builder *builder, double seconds);

/* A sweep runs a kernel over independent items, in as many launches as it takes to keep each within a slice. The
   kernel's first two arguments are the range of items to process. */
struct sweep {
    int program;
    const char *kernel;
    int64_t item_count, next_item;
    int64_t group_size, items_per_group;
    double item_s, launch_s;
    int64_t step_items, step_rows; /* if it fills a copy: so many items make so many of its rows. Zero means one */
};

/* Begins a sweep with one work-item for each item. One item takes a CPU core item_ns. */
struct sweep builder_sweep(const struct builder *builder, int program, const char *kernel, int64_t item_count,
                           double item_ns);

/* Appends the sweep's next launch, to which the caller adds the other arguments. NULL when none is left. */
struct launch *builder_next_launch(struct builder *builder, struct sweep *sweep);

/* Appends all of the sweep's launches, with these as their other arguments. */
#define BUILD_SWEEP(builder, sweep, ...)                                                                               \
    for (struct launch *next_launch = NULL; (next_launch = builder_next_launch(builder, sweep));)                      \
    LAUNCH_ARGS(next_launch, __VA_ARGS__)

/* out[outer] = activation(alpha * sum over inner of a * b + beta * c), with out dense in the order of outer. */
struct contraction {
    struct place places[TENSOR_COUNT];
    struct axes outer, inner;
    struct scalar alpha, beta;
    struct scalar constant; /* what an elementwise pass writes if alpha and beta are both zero */
    enum activation activation;
    bool keeps_batch; /* in a gemm, the first outer axis must not become rows or columns */
};

extern const struct kernel elementwise_kernel, conversion_kernel;

/* For at most one inner axis, and then fewer outer ones than the limit. A b whose place is zeroed counts as 1. */
void build_elementwise(struct builder *builder, const struct contraction *pass);

/* The pass that finishes a contraction from its sums. Those take a's place, and the caller gives them strides. */
struct contraction epilogue_of(const struct contraction *contraction, struct place sums);

/* Copies a tensor that has a's strides, in the order of the axes, to a dense array of any computable type. */
struct place build_copy(struct builder *builder, struct place from, const struct axes *axes, enum dtype dtype);

/* Makes such a copy with the conversion kernel, for the pairs of types that the elementwise kernel cannot convert. */
void build_conversion(struct builder *builder, struct place from, const struct axes *axes, struct place to);

/* Multiplies by residues where that is quicker, and otherwise by a recipe. */
bool build_gemm(struct builder *builder, const struct gemm *gemm, struct error *err);

/* Whether no recipe sums all of k at once. Blocks then accumulate through out, which rounds a 16-bit out each time. */
bool gemm_cuts_sum(const struct builder *builder, const struct gemm *gemm);

/* Whether a recipe with the activation in its epilogue beats the best other recipe plus a separate pass. */
bool gemm_fuses_activation(const struct builder *builder, const struct gemm *gemm);

/* Converts the operands in the mask (1 << operand) that the problem needs in another type, and points their places and
   the problem's strides at the copies. A copy keeps the order of the axes in memory, and broadcasts stay so. */
void build_operand_conversions(struct builder *builder, struct problem *problem, struct place *places,
                               unsigned operands);
