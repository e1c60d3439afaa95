#include "ops/likely.h"

#include <stdio.h>

#include "base/arith.h"
#include "ops/lower.h"
#include "ops/table.h"

/* Each round plans all the calls: one round per dtype without a stored matrix, and one per row count with one. The
   counts vary because the choice of kernel depends on the count's range and on its alignment. */
static const enum dtype dtypes[] = {DTYPE_F32, DTYPE_F64, DTYPE_BF16, DTYPE_F16};
static const int64_t row_counts[] = {1, 32, 3, 128, 8, 64, 16, 2, 4, 5, 12, 21, 48, 100};

/* Longer jobs are skipped: a compilation adds little to their time, and their plans are large. */
#define LONGEST_S 10.0

/* Planning reads no data, so these only tell the operands apart. Each keeps a reference to itself. */
static struct blob stored_blobs[OPERAND_COUNT] = {
    {.references = 1, .stored = true}, {.references = 1, .stored = true}, {.references = 1, .stored = true}};
static struct blob sent_blobs[OPERAND_COUNT] = {{.references = 1}, {.references = 1}, {.references = 1}};

static struct view view_of(const struct likely_cursor *cursor, const struct likely_call *call, enum operand operand)
{
    const struct likely_operand *likely = &call->operands[operand];
    const struct view *matrix = &cursor->matrix;
    int64_t shape[2];
    int rank = 0;
    for (; rank < 2 && likely->shape[rank]; rank++) {
        int64_t extent = likely->shape[rank];
        shape[rank] = extent > 0            ? extent
                      : extent == SENT_ROWS ? row_counts[cursor->round % COUNT_OF(row_counts)]
                                            : matrix->shape[extent == STORED_COLS];
    }
    enum dtype usual = view_is_present(matrix) ? matrix->dtype : dtypes[cursor->round % COUNT_OF(dtypes)];
    struct view view = view_contiguous(likely->dtype ? likely->dtype : usual, rank, shape);
    bool is_shared = likely->is_a || (likely->is_stored && likely->shape[0] == STORED_ROWS);
    view.blob = blob_retain(&(likely->is_stored ? stored_blobs : sent_blobs)[is_shared ? OPERAND_A : operand]);
    return view;
}

static bool read_dtype(void *step, enum operand operand, enum dtype plain_dtype, bool must_fit, enum dtype *dtype,
                       struct error *err)
{
    (void)plain_dtype, (void)must_fit, (void)err;
    *dtype = ((struct step *)step)->operands[operand].dtype;
    return true;
}

static bool add_step(struct graph *graph, const struct likely_cursor *cursor, const struct likely_call *call,
                     struct error *err)
{
    struct step step = {.operation = operation_at(cursor->operation),
                        .alpha = scalar_from_integer(1),
                        .beta = scalar_from_integer(0),
                        .trans_a = call->trans_a,
                        .trans_b = call->trans_b,
                        .out_dtype = call->out_dtype,
                        .activation = call->activation,
                        .top_k = call->top_k};
    for (int i = 0; i < OWN_OPTION_MAX; i++)
        step.own[i] = scalar_from_integer(call->own[i]);
    snprintf(step.own_text, sizeof step.own_text, "%s", call->own_text ? call->own_text : "");
    struct operand_reader reader = {.read = read_dtype, .context = &step};
    for (enum operand operand = OPERAND_A; operand < OPERAND_COUNT; operand++) {
        if (call->operands[operand].shape[0]) {
            step.operands[operand] = view_of(cursor, call, operand);
            reader.given |= 1U << operand;
        }
    }
    if (step.operation->settle(&step, &reader, err) && graph_add_step(graph, &step, err))
        return true;
    step_release_operands(&step);
    return false;
}

static struct solution *solve(const struct likely_cursor *cursor, const struct likely_call *call,
                              const struct target *target, struct error *err)
{
    struct graph graph = {0};
    struct solution *solution = NULL;
    if (add_step(&graph, cursor, call, err) && graph_lower(&graph, err)) {
        graph_choose_outputs(&graph, true);
        const struct planning planning = {.problems = graph.problems, .problem_count = graph.problem_count};
        double estimate_s = 0;
        if (!view_is_present(&cursor->matrix) ||
            (planner_estimate(&planning, target, &estimate_s, err) && estimate_s < LONGEST_S))
            solution = planner_solve(&planning, target, err);
    }
    graph_release(&graph);
    return solution;
}

bool likely_solve_next(struct likely_cursor *cursor, const struct target *target, struct solution **solution,
                       struct error *err)
{
    bool has_matrix = view_is_present(&cursor->matrix);
    int round_count = (int)(has_matrix ? COUNT_OF(row_counts) : COUNT_OF(dtypes));
    /* Calls with an activation wait for a second set of rounds, since the kernels without one can stand in. */
    for (; cursor->round < 2 * round_count; cursor->round++, cursor->operation = 0) {
        for (const struct operation *operation; (operation = operation_at(cursor->operation)); cursor->operation++) {
            const struct likely_call *calls = has_matrix ? operation->likely_with_matrix : operation->likely_calls;
            while (calls && calls[cursor->call].operands[OPERAND_A].shape[0]) {
                const struct likely_call *call = &calls[cursor->call++];
                if ((call->activation != ACTIVATION_NONE) == (cursor->round >= round_count)) {
                    *solution = solve(cursor, call, target, err);
                    return true;
                }
            }
            cursor->call = 0;
        }
    }
    return false;
}
