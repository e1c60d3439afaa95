/* The self-tests of a search's kernels, which are held to the check of verify=true. */
#include "base/random.h"
#include "check/self_test.h"
#include "check/verify_search.h"
#include "graph/search.h"
#include "plan/search.h"
#include "recipes/nvidia/wgmma_sift.h"

/* Two tiles, each with enough spans to set a bar by their maxima, and a ragged end. */
enum { ROWS = 1352, TILE_COLS = 768, TOP_K = 4, LARGEST = 20 };

/* Each is a value, and its buffer, after the plan's empty one. */
enum { QUERIES = NO_BUFFER + 1, VECTORS, MASK, SCORES, INDICES, WORKSPACE, VALUE_COUNT };

struct search_test {
    enum scoring scoring;
    enum metric metric;
    enum family family;
    enum dtype query_dtype, dtype;
    int64_t queries, width;
    bool is_transposed;
};

static bool lower(const struct search_test *test, struct view views[VALUE_COUNT], struct problem *problem,
                  struct error *err)
{
    int64_t lines = test->is_transposed ? test->width : ROWS;
    views[QUERIES] = view_contiguous(test->query_dtype, 2, (int64_t[]){test->queries, test->width});
    views[VECTORS] = view_contiguous(test->dtype, 2, (int64_t[]){lines, ROWS * test->width / lines});
    views[MASK] = view_contiguous(DTYPE_I8, 1, (int64_t[]){ROWS});
    struct step step = {.operands = {views[QUERIES], views[VECTORS], views[MASK]},
                        .trans_b = test->is_transposed ? TRANSPOSE_SWAP : TRANSPOSE_NONE,
                        .top_k = TOP_K,
                        .metric = test->metric,
                        .method.family = test->family};
    if (!search_settle_types(&step, test->query_dtype, test->dtype, DTYPE_I8, err) ||
        !search_build(&step, problem, err))
        return false;
    views[SCORES] = views[INDICES] = problem_reply_view(problem);
    views[INDICES].dtype = DTYPE_I64;
    views[WORKSPACE] = view_contiguous(DTYPE_I8, 1, (int64_t[]){verify_search_workspace_bytes(problem)});
    return true;
}

static bool fill(struct view views[VALUE_COUNT], struct blob *blobs[VALUE_COUNT], struct error *err)
{
    uint64_t seed = 1;
    for (int id = QUERIES; id < VALUE_COUNT; id++) {
        if (!view_allocate(&views[id], &heap_allocator, err))
            return false;
        blobs[id] = views[id].blob;
        int largest = id == MASK ? 1 : LARGEST;
        for (int64_t i = 0; i < view_element_count(&views[id]); i++)
            dtype_store(views[id].dtype, blobs[id]->data, i,
                        scalar_from_integer((int64_t)(random_next(&seed) % (2U * largest + 1)) - largest));
    }
    return true;
}

static bool run(struct plan_runner runner, struct builder *builder, const struct search_test *test,
                struct blob *blobs[VALUE_COUNT], struct error *err)
{
    struct view views[VALUE_COUNT] = {0};
    struct problem problem;
    if (!lower(test, views, &problem, err) || !fill(views, blobs, err))
        return false;
    struct plan *plan = &builder->solution->plan;
    struct place places[TENSOR_COUNT];
    for (int id = NO_BUFFER; id <= INDICES; id++) {
        plan_value_buffer(plan, id < SCORES ? BUFFER_INPUT : BUFFER_UPDATED, id,
                          range_of_bytes(0, id == NO_BUFFER ? 0 : view_size_bytes(&views[id])));
        if (id >= QUERIES && id <= SCORES)
            places[id - QUERIES] = (struct place){.buffer = id, .dtype = views[id].dtype};
    }
    const struct verification verification = {
        .problem = &problem,
        .operands = {blobs[QUERIES]->data, blobs[VECTORS]->data, blobs[MASK]->data},
        .result = blobs[SCORES]->data,
        .workspace = blobs[WORKSPACE]->data};
    int status;
    return build_search(builder, &problem, places, INDICES, (struct search_choices){test->scoring, TILE_COLS}, err) &&
           runner.run(runner.context, plan, blobs, &status, err) &&
           verify_search(&verification, blobs[INDICES]->data, err);
}

static bool passes(struct plan_runner runner, const struct target *target, struct search_test test, struct error *err)
{
    struct builder builder = {.target = target, .solution = solution_create()};
    struct blob *blobs[VALUE_COUNT] = {0};
    bool passed = builder.solution ? run(runner, &builder, &test, blobs, err) : error_out_of_memory(err);
    for (int id = QUERIES; id < VALUE_COUNT; id++)
        blob_release(blobs[id]);
    solution_release(builder.solution);
    return passed;
}

/* The products are naive ones, which have the least to go wrong and are the quickest to build. */
bool self_test_search(struct plan_runner runner, const struct target *target, enum dtype dtype, struct error *err)
{
    enum dtype wide = dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
    bool narrows = dtype != wide && target->caps.type != DEVICE_TYPE_CPU;
    const struct search_test tests[] = {{SCORING_DIRECT, METRIC_COSINE, FAMILY_NAIVE, wide, dtype, 2, .width = 40},
                                        {SCORING_WIDE, METRIC_L2, FAMILY_NAIVE, wide, dtype, 2, .width = 11},
                                        {SCORING_NARROW, METRIC_DOT, FAMILY_NAIVE, wide, dtype, 2, .width = 8}};
    return passes(runner, target, tests[0], err) && passes(runner, target, tests[1], err) &&
           (!narrows || passes(runner, target, tests[2], err));
}

static bool passes_every_metric(struct plan_runner runner, const struct target *target, struct search_test test,
                                struct error *err)
{
    for (test.metric = METRIC_DOT; test.metric <= METRIC_L2; test.metric++)
        if (!passes(runner, target, test, err))
            return false;
    return true;
}

bool self_test_screen(struct plan_runner runner, const struct target *target, enum dtype dtype, struct error *err)
{
    const struct search_test test = {
        .scoring = SCORING_SCREENED, .query_dtype = DTYPE_F32, .dtype = dtype, .queries = 8, .width = 75};
    return passes_every_metric(runner, target, test, err);
}

bool self_test_sift(struct plan_runner runner, const struct target *target, int variant, enum dtype dtype,
                    struct error *err)
{
    struct search_test test = {.scoring = SCORING_NARROW,
                               .query_dtype = dtype,
                               .dtype = dtype,
                               .queries = variant & WGMMA_SIFT_TALL ? 139 : 11,
                               .width = 72,
                               .is_transposed = variant & WGMMA_SIFT_B_ACROSS};
    return passes_every_metric(runner, target, test, err);
}
