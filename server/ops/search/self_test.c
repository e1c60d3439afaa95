/* A search's kernels and their self-tests. Each test runs a small search and checks it as verify=true would. */
#include "ops/search/plan.h"

#include "ops/search/verify.h"
#include "plan/kernel_test.h"
#include "recipes/nvidia/wgmma_grid.h"

/* Two tiles, each with enough spans to set a threshold by their maxima, and a ragged end. */
enum { ROWS = 1352, TILE_COLS = 768, TOP_K = 4, LARGEST = 20 };

struct search_test {
    struct kernel_use use; /* first, so that the test's body can find the rest. Its dtype is that of the rows */
    enum scoring scoring;
    enum metric metric;
    enum family family;
    enum dtype query_dtype;
    int64_t queries, width;
    bool is_transposed;
};

static bool search_and_verify(struct kernel_test *test, const struct kernel_use *use, struct error *err)
{
    const struct search_test *search = (const struct search_test *)use;
    int64_t lines = search->is_transposed ? search->width : ROWS, best_count = search->queries * TOP_K;
    struct step step = {
        .operands = {view_contiguous(search->query_dtype, 2, (int64_t[]){search->queries, search->width}),
                     view_contiguous(use->dtype, 2, (int64_t[]){lines, ROWS * search->width / lines}),
                     view_contiguous(DTYPE_I8, 1, (int64_t[]){ROWS}), view_contiguous(DTYPE_I32, 1, (int64_t[]){ROWS}),
                     view_contiguous(DTYPE_I64, 1, &search->queries)},
        .dtype = use->dtype,
        .out_dtype = use->dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32,
        .used_as = {search->query_dtype, use->dtype, DTYPE_I8, DTYPE_I32, DTYPE_I64},
        .trans_b = search->is_transposed ? TRANSPOSE_SWAP : TRANSPOSE_NONE,
        .top_k = TOP_K,
        .own = {[SEARCH_METRIC] = scalar_from_integer(search->metric)},
        .method.family = search->family};
    /* Kernels take another path where no row is filtered out. */
    enum operand operand_end = search->metric == METRIC_COSINE ? SEARCH_THRESHOLD : SEARCH_MASK;
    for (enum operand operand = operand_end; operand < MAX_OPERANDS; operand++)
        step.operands[operand] = (struct view){0};
    struct problem problem;
    struct place places[PLACE_COUNT] = {0}, workspace;
    struct verification verification = {.problem = &problem};
    if (!search_lower(&step, &problem, err))
        return false;
    for (enum operand operand = OPERAND_A; operand < operand_end; operand++) {
        const struct view *view = &step.operands[operand];
        if (!kernel_test_add_array(test, view->dtype, view_element_count(view), operand >= SEARCH_MASK ? 1 : LARGEST,
                                   &places[operand], err))
            return false;
        verification.operands[operand] = kernel_test_data(test, places[operand]);
    }
    if (!kernel_test_add_array(test, step.out_dtype, best_count, 0, &places[PLACE_RESULT], err) ||
        !kernel_test_add_array(test, DTYPE_I64, best_count, 0, &places[PLACE_INDICES], err) ||
        !kernel_test_add_array(test, DTYPE_I8, verify_search_workspace_bytes(&problem), 0, &workspace, err))
        return false;
    verification.result = kernel_test_data(test, places[PLACE_RESULT]);
    verification.indices = kernel_test_data(test, places[PLACE_INDICES]);
    verification.workspace = kernel_test_data(test, workspace);
    test->builder.method = step.method;
    return build_search(&test->builder, &problem, places, (struct search_choices){search->scoring, TILE_COLS}, err) &&
           kernel_test_run(test, err) && verify_search(&verification, err);
}

static bool passes(struct plan_runner runner, struct search_test test, struct error *err)
{
    return kernel_test_perform(runner, &test.use, search_and_verify, err);
}

/* The products are naive ones, which have the least to go wrong and are the quickest to build. */
static bool test_search(struct plan_runner runner, const struct kernel_use *use, struct error *err)
{
    enum dtype wide = use->dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;

    const struct search_test tests[] = {{*use, SCORING_DIRECT, METRIC_COSINE, FAMILY_NAIVE, wide, 2, .width = 40},
                                        {*use, SCORING_WIDE, METRIC_L2, FAMILY_NAIVE, wide, 2, .width = 11},
                                        {*use, SCORING_DIRECT, METRIC_DOT, FAMILY_NAIVE, wide, 2, .width = 3}};
    return passes(runner, tests[0], err) && passes(runner, tests[1], err) && passes(runner, tests[2], err);
}

static bool passes_every_metric(struct plan_runner runner, struct search_test test, struct error *err)
{
    for (test.metric = METRIC_DOT; test.metric <= METRIC_L2; test.metric++)
        if (!passes(runner, test, err))
            return false;
    return true;
}

static bool test_screen(struct plan_runner runner, const struct kernel_use *use, struct error *err)
{
    const struct search_test test = {*use,         SCORING_SCREENED, .family = FAMILY_NAIVE, .query_dtype = DTYPE_F32,
                                     .queries = 8, .width = 75};
    return passes_every_metric(runner, test, err);
}

static bool test_sift(struct plan_runner runner, const struct kernel_use *use, struct error *err)
{
    bool screens = use->dtype == DTYPE_I8;
    const struct search_test test = {
        {.kernel = use->kernel, .dtype = screens ? (enum dtype)(use->variant >> SIFT_ROWS_SHIFT) : use->dtype},
        screens ? SCORING_SCREENED : SCORING_NARROW,
        .query_dtype = screens ? DTYPE_F32 : use->dtype,
        .queries = use->variant & WGMMA_SIFT_TALL ? 139 : 11,
        .width = 72,
        .is_transposed = use->variant & WGMMA_SIFT_B_ACROSS};
    return passes_every_metric(runner, test, err);
}

#define HALVES (DTYPE_BIT(DTYPE_F16) | DTYPE_BIT(DTYPE_BF16))
#define SCREENED_DTYPES (HALVES | DTYPE_BIT(DTYPE_F32) | DTYPE_BIT(DTYPE_I8))

const struct kernel search_kernel = {"search-direct", .dtypes = SCREENED_DTYPES | DTYPE_BIT(DTYPE_F64),
                                     .is_essential = true, .self_test = test_search};
const struct kernel screen_kernel = {"search-screened", .dtypes = SCREENED_DTYPES, .self_test = test_screen};
const struct kernel sift_kernel = {"wgmma-sift", FAMILY_TENSOR, HALVES | DTYPE_BIT(DTYPE_I8),
                                   .supports = wgmma_supports, .self_test = test_sift};
