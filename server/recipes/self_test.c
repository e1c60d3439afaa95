/* The self-test: a recipe multiplies small whole numbers, whose products every path must get exactly right. */
#include <inttypes.h>
#include <string.h>

#include "base/random.h"
#include "check/verify.h"
#include "recipes/gemm.h"
#include "recipes/recipe.h"

enum { ALPHA = 2, BETA = -3 };

struct recipe_test {
    struct gemm gemm;
    struct blob *blobs[DENSE_BUFFER_COUNT];
    int status;
};

static int64_t small_number(uint64_t *seed)
{
    return (int64_t)(random_next(seed) % 7) - 3;
}

static bool fill(struct recipe_test *test, int id, enum dtype dtype, int64_t matrix_size, struct error *err)
{
    int64_t count = test->gemm.batch * matrix_size;
    struct blob *blob = test->blobs[id] = blob_allocate(&heap_allocator, (size_t)count * dtype_size(dtype), err);
    uint64_t seed = (uint64_t)id + 1;
    for (int64_t i = 0; blob && i < count; i++) {
        struct scalar value = scalar_from_integer(small_number(&seed));
        if (dtype_is_complex(dtype))
            value = (struct scalar){.re = value.re, .im = (double)small_number(&seed)};
        dtype_store(dtype, blob->data, i, value);
    }
    return blob != NULL;
}

static bool prepare(struct recipe_test *test, struct error *err)
{
    const struct gemm *gemm = &test->gemm;
    if (!fill(test, DENSE_A, gemm->a.dtype, gemm->m * gemm->k, err) ||
        !fill(test, DENSE_B, gemm->b.dtype, gemm->k * gemm->n, err) ||
        !fill(test, DENSE_C, gemm->out.dtype, gemm->m * gemm->n, err))
        return false;
    struct blob *out = test->blobs[DENSE_OUT] = blob_allocate(&heap_allocator, test->blobs[DENSE_C]->size_bytes, err);
    /* No right answer has these bits, so an element that is never written shows. */
    if (out)
        memset(out->data, 0x7F, out->size_bytes);
    return out != NULL;
}

static bool check(const struct recipe_test *test, struct error *err)
{
    if (test->status != PLAN_STATUS_OK)
        return error_set(err, ERROR_VERIFICATION_FAILED, "its self-test ended with status %d", test->status);
    struct problem problem = problem_of_gemm(&test->gemm);
    struct verification verification = {
        .problem = &problem,
        .operands = {test->blobs[DENSE_A]->data, test->blobs[DENSE_B]->data, test->blobs[DENSE_C]->data},
        .result = test->blobs[DENSE_OUT]->data};
    struct error wrong;
    return verify_exactly(&verification, &wrong) ||
           error_set(err, wrong.code, "in its self-test of %" PRId64 " x %" PRId64 " x %" PRId64 ", %.400s",
                     test->gemm.m, test->gemm.n, test->gemm.k, wrong.detail);
}

static bool run(struct plan_runner runner, const struct recipe *recipe, struct recipe_test *test, struct error *err)
{
    struct plan plan;
    recipe_plan_dense(recipe, &test->gemm, runner.caps, test->blobs, &plan);
    bool ran = runner.run(runner.context, &plan, test->blobs, &test->status, err);
    plan_release(&plan);
    return ran;
}

static bool test_shape(struct plan_runner runner, const struct recipe *recipe, const struct gemm *like,
                       struct gemm_shape shape, struct error *err)
{
    struct recipe_test test = {
        .gemm = gemm_dense(like->dtype, like->out.dtype, shape, like->a.col_stride != 1, like->b.col_stride != 1)};
    test.gemm.alpha = scalar_from_integer(ALPHA);
    test.gemm.beta = scalar_from_integer(scalar_is_zero(like->beta) ? 0 : BETA);
    test.gemm.method = (struct method){.precision = like->method.precision, .device_launch = recipe->device_launch};
    test.gemm.activation = like->activation;
    test.gemm.a.dtype = like->a.dtype;
    test.gemm.b.dtype = like->b.dtype;
    test.gemm.a.is_stored = like->a.is_stored;
    test.gemm.b.is_stored = like->b.is_stored;

    bool passed = prepare(&test, err) && run(runner, recipe, &test, err) && check(&test, err);
    for (int id = DENSE_A; id <= DENSE_OUT; id++)
        blob_release(test.blobs[id]);
    return passed;
}

bool recipe_self_test(struct plan_runner runner, const struct kernel_use *use, struct error *err)
{
    const struct recipe *recipe = recipe_of(use->kernel);
    for (int i = 0; i < RECIPE_MAX_SELF_TESTS && recipe->self_tests[i].batch; i++)
        if (!test_shape(runner, recipe, &use->gemm, recipe->self_tests[i], err))
            return false;
    return true;
}
