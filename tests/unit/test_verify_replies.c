/* verify=true beyond one small linear product: long and transposed operands, activations, top_k, and stopping. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/random.h"
#include "check/bound.h"
#include "check/verify.h"
#include "recipes/gemm.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

enum { TOP_K = 5, MAX_ELEMENTS = 300 * 300 };

static float a[MAX_ELEMENTS], b[MAX_ELEMENTS], product[MAX_ELEMENTS], values[MAX_ELEMENTS];
static int64_t indices[MAX_ELEMENTS];
static struct problem finished;
static uint64_t seed = 1;

/* The reply is made from the unrounded sums, and so differs from the linear output in its last places. */
static void compute(struct gemm gemm, enum activation activation, int64_t top_k)
{
    for (int i = 0; i < MAX_ELEMENTS; i++) {
        a[i] = (float)random_signed_unit(&seed);
        b[i] = (float)random_signed_unit(&seed);
    }
    finished = problem_of_gemm(&gemm);
    finished.activation = activation;
    finished.top_k = top_k;
    problem_set_outputs(&finished);
    for (int64_t i = 0; i < gemm.m * gemm.n; i++) {
        double exact = 0;
        product[i] = 0;
        for (int64_t p = 0; p < gemm.k; p++) {
            float x = a[i / gemm.n * gemm.a.row_stride + p * gemm.a.col_stride];
            float y = b[p * gemm.b.row_stride + i % gemm.n * gemm.b.col_stride];
            exact += (double)x * y;
            product[i] += x * y;
        }
        values[i] = (float)activation_of(activation, exact);
    }
    static float row[MAX_ELEMENTS];
    for (int64_t at = 0; at < gemm.m * top_k; at++) {
        if (at % top_k == 0)
            memcpy(row, &values[at / top_k * gemm.n], (size_t)gemm.n * sizeof *row);
        indices[at] = 0;
        for (int64_t column = 1; column < gemm.n; column++)
            indices[at] = row[column] > row[indices[at]] ? column : indices[at];
        values[at] = row[indices[at]];
        row[indices[at]] = -INFINITY;
    }
}

static struct gemm plain(int64_t m, int64_t n, int64_t k)
{
    return gemm_dense(DTYPE_F32, DTYPE_F32, (struct gemm_shape){1, m, n, k}, false, false);
}

static bool passes(const atomic_bool *is_stopped, struct error *err)
{
    struct blob *workspace = blob_allocate(&heap_allocator, (size_t)verify_workspace_bytes(&finished), err);
    bool is_linear = problem_is_linear(&finished);
    struct verification verification = {
        &finished, {a, b},          is_linear ? product : values, is_linear ? NULL : product,
        indices,   workspace->data, random_next(&seed),           is_stopped};
    bool passed = verify_result(&verification, err);
    blob_release(workspace);
    return passed;
}

static void expect_right(void)
{
    struct error err;
    if (!passes(NULL, &err))
        fail_msg("%s", err.detail);
}

static void expect_wrong(const char *words)
{
    struct error err;
    assert_false(passes(NULL, &err));
    assert_int_equal(err.code, ERROR_VERIFICATION_FAILED);
    if (!strstr(err.detail, words))
        fail_msg("'%s' lacks '%s'", err.detail, words);
}

static void expect_caught(float *element, float wrong, const char *words)
{
    float right = *element;
    *element = wrong;
    expect_wrong(words);
    *element = right;
}

TEST(an_error_is_caught_anywhere_in_any_layout)
{
    static const struct gemm_shape shapes[] = {
        {1, 290, 270, 300}, {1, 16, 300, 290}, {1, 300, 3, 270}, {1, 270, 300, 7}, {1, 270, 300, 1}};
    for (size_t i = 0; i < 4 * COUNT_OF(shapes); i++) {
        struct gemm_shape shape = shapes[i / 4];
        compute(gemm_dense(DTYPE_F32, DTYPE_F32, shape, i & 1, i & 2), ACTIVATION_NONE, 0);
        expect_right();
        for (int64_t at = shape.m * shape.n - 1; at >= 0; at -= shape.m * shape.n / 5)
            expect_caught(&product[at], product[at] + 0.01F, "should be");
    }
}

TEST(an_activation_is_checked_against_the_product)
{
    for (enum activation activation = ACTIVATION_RELU; activation <= ACTIVATION_SILU; activation++) {
        compute(plain(37, 290, 50), activation, 0);
        expect_right();
        expect_caught(&values[290 * 20 + 7], values[290 * 20 + 7] + 0.001F, "element (0, 20, 7)");
        expect_caught(&values[0], NAN, "not finite");
        finished.activation = activation % ACTIVATION_SILU + 1;
        expect_wrong("should be");
    }
}

TEST(top_k_must_give_the_best_in_order)
{
    for (enum activation activation = ACTIVATION_NONE; activation <= ACTIVATION_SILU; activation++) {
        compute(plain(37, 290, 50), activation, TOP_K);
        expect_right();
        int64_t first = (int64_t)9 * TOP_K, last = first + TOP_K - 1, right = indices[last];
        expect_caught(&values[first], values[first] + 0.001F, "element (0, 9, 0)");
        expect_caught(&values[last], values[first] + 1, "out of order");
        indices[last] = indices[first];
        expect_wrong("repeated");
        indices[last] = 290;
        expect_wrong("out of range");

        /* A loser, with its true value. */
        const float *row = &product[(int64_t)9 * 290];
        for (indices[last] = 0; row[indices[last]] > row[right] - 0.01;)
            indices[last]++;
        expect_caught(&values[last], (float)activation_of(activation, row[indices[last]]), "left out");
    }
}

TEST(ties_must_go_to_the_lower_index)
{
    compute(plain(3, 8, 4), ACTIVATION_RELU, 8);
    expect_right();
    assert_true(values[6] == 0 && values[7] == 0);
    int64_t lower = indices[6];
    indices[6] = indices[7];
    indices[7] = lower;
    expect_wrong("out of order");
}

/* Each of these would take years. */
TEST(a_stopped_check_ends_at_once)
{
    static const struct gemm_shape shapes[] = {
        {1, 1, 1, 1LL << 56}, {1LL << 50, 2, 2, 2}, {1, 1LL << 28, 1LL << 28, 3}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct gemm gemm = gemm_dense(DTYPE_F32, DTYPE_F32, shapes[i], false, false);
        gemm.a = gemm.b = (struct matrix){.dtype = DTYPE_F32};
        gemm.a.batch_stride = gemm.b.batch_stride = 1;
        finished = problem_of_gemm(&gemm);
        struct error err;
        atomic_bool is_stopped = true;
        assert_true(passes(&is_stopped, &err));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_is_caught_anywhere_in_any_layout),
        cmocka_unit_test(an_activation_is_checked_against_the_product),
        cmocka_unit_test(top_k_must_give_the_best_in_order),
        cmocka_unit_test(ties_must_go_to_the_lower_index),
        cmocka_unit_test(a_stopped_check_ends_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
