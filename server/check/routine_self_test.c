/* The self-tests of the routines around a product, on small whole numbers that every type holds exactly. */
#include <inttypes.h>
#include <string.h>

#include "base/arith.h"
#include "base/random.h"
#include "check/self_test.h"
#include "check/verify.h"
#include "plan/selection.h"

/* A row is long enough for two tiles of top_k and of the elementwise routine. */
enum { ROWS = 3, LENGTH = 2500, COUNT = ROWS * LENGTH, LARGEST = 20, ALPHA = 2, BETA = -3 };

/* Each is a value, and its buffer, after the plan's empty one. */
enum { FIRST = NO_BUFFER + 1, SECOND, OUT, INDICES, VALUE_COUNT };

struct routine_test {
    enum dtype dtype;
    struct blob *blobs[VALUE_COUNT];
    int8_t inputs[SECOND + 1][COUNT];
};

static bool add_blob(struct routine_test *test, int id, enum dtype dtype, int64_t count, struct error *err)
{
    struct blob *blob = test->blobs[id] = blob_allocate(&heap_allocator, (size_t)count * dtype_size(dtype), err);
    if (blob)
        memset(blob->data, 0x7F, blob->size_bytes);
    return blob != NULL;
}

static bool add_input(struct routine_test *test, int id, struct error *err)
{
    if (!add_blob(test, id, test->dtype, COUNT, err))
        return false;
    uint64_t seed = (uint64_t)id + 1;
    for (int64_t i = 0; i < COUNT; i++) {
        test->inputs[id][i] = (int8_t)((int)(random_next(&seed) % (2 * LARGEST + 1)) - LARGEST);
        dtype_store(test->dtype, test->blobs[id]->data, i, scalar_from_integer(test->inputs[id][i]));
    }
    return true;
}

static bool expect(const struct routine_test *test, int id, int64_t index, int64_t right, struct error *err)
{
    struct scalar got = dtype_load(id == INDICES ? DTYPE_I64 : test->dtype, test->blobs[id]->data, index);
    return (got.re == (double)right && got.im == 0) ||
           error_set(err, ERROR_VERIFICATION_FAILED, "element %" PRId64 " is %g where %" PRId64 " is right", index,
                     got.re, right);
}

static bool run(struct plan_runner runner, const struct builder *builder, struct routine_test *test, struct error *err)
{
    struct plan *plan = &builder->solution->plan;
    for (int id = FIRST; id < VALUE_COUNT && !plan->incomplete; id++) {
        plan->buffers[id].size_bytes = test->blobs[id] ? (int64_t)test->blobs[id]->size_bytes : 0;
        plan->buffers[id].range = range_of_bytes(0, plan->buffers[id].size_bytes);
    }
    int status;
    return runner.run(runner.context, plan, test->blobs, &status, err) &&
           (status == PLAN_STATUS_OK || error_set(err, ERROR_VERIFICATION_FAILED, "it ended with status %d", status));
}

/* alpha * a + beta * b, or with terms, alpha * their sum of a * b + beta * c. c is a's buffer, in strides of its own.
 */
static bool test_layout(struct plan_runner runner, struct builder *builder, struct routine_test *test,
                        struct problem problem, struct error *err)
{
    problem.dtype = problem.out_dtype = test->dtype;
    problem.alpha = scalar_from_integer(ALPHA);
    problem.beta = scalar_from_integer(BETA);
    problem.activation =
        dtype_is_integer(test->dtype) || dtype_is_complex(test->dtype) ? ACTIVATION_NONE : ACTIVATION_RELU;
    problem.is_sum = problem.inner.count == 0;
    problem.result =
        view_contiguous(test->dtype, 2, (int64_t[]){problem.outer.at[0].extent, problem.outer.at[1].extent});
    for (int axis = 0; axis < 2; axis++)
        problem.outer.at[axis].strides[TENSOR_OUT] = problem.result.strides[axis];
    for (enum operand operand = OPERAND_A; operand < OPERAND_COUNT; operand++)
        problem.operands[operand] = (struct access){.is_read = true, .dtype = test->dtype};

    const struct place first = {.buffer = FIRST, .dtype = test->dtype},
                       second = {.buffer = SECOND, .dtype = test->dtype};
    builder->solution->plan.launch_count = 0;
    build_elementwise(builder, &(struct elementwise){.loops = loops_from_axes(&problem.outer),
                                                     .x = first,
                                                     .y = problem.is_sum ? second : first,
                                                     .z = second,
                                                     .out = {.buffer = OUT, .dtype = test->dtype},
                                                     .x_strides = TENSOR_A,
                                                     .y_strides = problem.is_sum ? TENSOR_B : TENSOR_C,
                                                     .z_strides = TENSOR_B,
                                                     .multiplies = !problem.is_sum,
                                                     .terms = problem.inner.at[0],
                                                     .alpha = problem.alpha,
                                                     .beta = problem.beta,
                                                     .activation = problem.activation});
    const void *a = test->blobs[FIRST]->data, *b = test->blobs[SECOND]->data;
    return run(runner, builder, test, err) &&
           verify_exactly(
               &(struct verification){.problem = &problem, .operands = {a, b, a}, .result = test->blobs[OUT]->data},
               err);
}

static bool test_elementwise(struct plan_runner runner, struct builder *builder, struct routine_test *test,
                             struct error *err)
{
    static const struct problem layouts[] = {
        {.outer = {2, {{21, {301, 1}}, {301, {1, 21}}}}},             /* b is transposed */
        {.outer = {2, {{LENGTH, {ROWS, 0}}, {ROWS, {1, 1}}}}},        /* short rows, over which b is broadcast */
        {.outer = {2, {{ROWS, {LENGTH, 1}}, {LENGTH, {1, 0}}}}},      /* long rows, along which it is */
        {.outer = {2, {{ROWS, {LENGTH, LENGTH}}, {LENGTH, {1, 1}}}}}, /* dense, with a ragged end */
        {.outer = {2, {{5, {19, 0, 1}}, {19, {1, 1, 5}}}}, .inner = {1, {{71, {95, 19}}}}}, /* a sum, in uneven parts */
    };
    if (!add_input(test, SECOND, err) || !add_blob(test, OUT, test->dtype, COUNT, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (!test_layout(runner, builder, test, layouts[i], err))
            return false;
    return true;
}

static int64_t take_all_rows(struct builder *builder, void *context, int64_t first_row, int64_t most)
{
    (void)builder, (void)context, (void)first_row;
    return most;
}

static bool copy_tile(struct builder *builder, const struct selection *selection, const struct tile *tile,
                      struct error *err)
{
    (void)selection, (void)err;
    struct place from = {FIRST, tile->first_query * LENGTH + tile->first_col, .dtype = tile->scores.dtype};
    build_elementwise(
        builder,
        &(struct elementwise){.loops = {2, {{tile->queries, {[TENSOR_A] = LENGTH}}, {tile->cols, {[TENSOR_A] = 1}}}},
                              .x = from,
                              .out = tile->scores,
                              .alpha = scalar_from_integer(1)});
    return true;
}

static bool select_best(struct plan_runner runner, struct builder *builder, struct routine_test *test, int64_t top_k,
                        struct error *err)
{
    struct selection selection = {.queries = ROWS,
                                  .length = LENGTH,
                                  .top_k = top_k,
                                  .best = {.buffer = OUT, .dtype = test->dtype},
                                  .indices = {.buffer = INDICES, .dtype = DTYPE_I64},
                                  .most_tile_cols = LENGTH * 2 / 3,
                                  .begin_block = take_all_rows,
                                  .score = copy_tile};
    builder->solution->plan.launch_count = 0;
    if (!build_selection(builder, &selection, err) || !run(runner, builder, test, err))
        return false;
    int8_t rest[COUNT];
    memcpy(rest, test->inputs[FIRST], sizeof rest);
    for (int64_t i = 0; i < ROWS * top_k; i++) {
        int8_t *row = rest + i / top_k * LENGTH;
        int64_t best = 0;
        for (int64_t index = 1; index < LENGTH; index++)
            best = row[index] > row[best] ? index : best;
        if (!expect(test, OUT, i, row[best], err) || !expect(test, INDICES, i, best, err))
            return false;
        row[best] = INT8_MIN;
    }
    return true;
}

/* With few, the spans' maxima set the bar. With many, pools are trimmed and sorted runs are merged. */
static bool test_top_k(struct plan_runner runner, struct builder *builder, struct routine_test *test, struct error *err)
{
    enum { FEW = 7, MANY = 150 };
    /* Winners all along a row, so that each tile has some. */
    for (int64_t i = LENGTH / 5 - 1; i < COUNT; i += LENGTH / 5) {
        test->inputs[FIRST][i] += 2 * LARGEST;
        dtype_store(test->dtype, test->blobs[FIRST]->data, i, scalar_from_integer(test->inputs[FIRST][i]));
    }
    return add_blob(test, OUT, test->dtype, (int64_t)ROWS * MANY, err) &&
           add_blob(test, INDICES, DTYPE_I64, (int64_t)ROWS * MANY, err) &&
           select_best(runner, builder, test, FEW, err) && select_best(runner, builder, test, MANY, err);
}

/* From each other type in turn, read down its columns. */
static bool test_conversion(struct plan_runner runner, struct builder *builder, struct routine_test *test,
                            struct error *err)
{
    const struct loops loops = {2, {{ROWS, {[TENSOR_A] = 1}}, {LENGTH, {[TENSOR_A] = ROWS}}}};
    if (!add_blob(test, SECOND, DTYPE_C128, COUNT, err) || !add_blob(test, OUT, test->dtype, COUNT, err))
        return false;
    for (enum dtype from = DTYPE_F16; from < DTYPE_COMPUTABLE_END; from++) {
        for (int64_t i = 0; i < COUNT; i++)
            dtype_store(from, test->blobs[SECOND]->data, i, scalar_from_integer(test->inputs[FIRST][i] + (int)from));
        builder->solution->plan.launch_count = 0;
        build_conversion(builder, (struct place){.buffer = SECOND, .dtype = from}, &loops, TENSOR_A,
                         (struct place){.buffer = OUT, .dtype = test->dtype});
        if (!run(runner, builder, test, err))
            return false;
        for (int64_t i = 0; i < COUNT; i++)
            if (!expect(test, OUT, i, test->inputs[FIRST][i % LENGTH * ROWS + i / LENGTH] + (int)from, err))
                return false;
    }
    return true;
}

bool self_test_routine(struct plan_runner runner, const struct target *target, enum routine routine, enum dtype dtype,
                       struct error *err)
{
    static bool (*const tests[ROUTINE_COUNT])(struct plan_runner, struct builder *, struct routine_test *,
                                              struct error *) = {
        [ROUTINE_ELEMENTWISE] = test_elementwise, [ROUTINE_CONVERT] = test_conversion, [ROUTINE_TOP_K] = test_top_k};
    if (routine == ROUTINE_SEARCH)
        return self_test_search(runner, target, dtype, err);
    if (routine == ROUTINE_SCREEN)
        return self_test_screen(runner, target, dtype, err);
    if (routine >= ROUTINE_SIFT)
        return self_test_sift(runner, target, (int)routine - ROUTINE_SIFT, dtype, err);
    struct builder builder = {.target = target, .solution = solution_create()};
    if (!builder.solution)
        return error_out_of_memory(err);
    for (int id = NO_BUFFER; id < VALUE_COUNT; id++)
        plan_value_buffer(&builder.solution->plan, id < OUT ? BUFFER_INPUT : BUFFER_UPDATED, id, range_of_bytes(0, 0));
    struct routine_test test = {.dtype = dtype};
    bool passed = add_input(&test, FIRST, err) && tests[routine](runner, &builder, &test, err);
    for (int id = FIRST; id < VALUE_COUNT; id++)
        blob_release(test.blobs[id]);
    solution_release(builder.solution);
    return passed;
}
