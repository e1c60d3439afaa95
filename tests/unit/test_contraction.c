/* The ways in which the planner runs a contraction, for shapes and strides that do not suit a plain gemm. */
#include "unit/planning.h"

#include <string.h>

static const struct device_caps *const devices[] = {&cpu, &hopper};

static struct view with_strides(struct view view, const int64_t *strides)
{
    for (int axis = 0; axis < view.rank; axis++)
        view.strides[axis] = strides[axis];
    return view;
}

#define STRIDED(view, ...) with_strides(view, (int64_t[]){__VA_ARGS__})

static int64_t working_bytes(const struct bench *bench)
{
    return plan_bytes(&bench->solution->plan, WORKING_BUFFERS);
}

static const struct gemm *last_gemm(const struct bench *bench)
{
    assert_non_null(last_recipe_use(bench->solution));
    assert_int_not_equal(bench->solution->reported->family, FAMILY_NAIVE);
    return &last_recipe_use(bench->solution)->gemm;
}

static void test_with_nothing_to_sum_there_is_one_pass(void **state)
{
    const struct view square = SHAPE(2048, 2048);
    const struct step steps[] = {einsum("ij,ij->ij", square, square), einsum("ij,j->ij", square, SHAPE(2048)),
                                 einsum("ij,->ji", square, view_contiguous(DTYPE_F32, 0, square.shape)),
                                 einsum("ij,kl->ikjl", SHAPE(64, 64), SHAPE(64, 64))};
    for (size_t i = 0; i < 2 * COUNT_OF(steps); i++) {
        struct bench *bench = bench_on(state, devices[i % 2]);
        assert_true(solve(bench, steps[i / 2]));
        assert_int_equal(bench->solution->plan.launch_count, 1);
        assert_null(last_recipe_use(bench->solution));
    }
}

static void test_a_chosen_kernel_is_used_even_so(void **state)
{
    struct bench *bench = bench_on(state, &cpu);
    struct step step = einsum("ij,ij->ij", SHAPE(2048, 2048), SHAPE(2048, 2048));
    step.method.family = FAMILY_NAIVE;
    assert_true(solve(bench, step));
    assert_int_equal(bench->solution->reported->family, FAMILY_NAIVE);
}

static void test_sums_across_memory_are_neither_copied_nor_done_one_at_a_time(void **state)
{
    const struct view square = SHAPE(2048, 2048), cube = SHAPE(160, 160, 160);
    const struct step steps[] = {einsum("ij,ij->j", square, square), einsum("ijk,ijk->j", cube, cube),
                                 einsum("ijk,j->j", cube, SHAPE(160)), einsum("ijk,ik->j", cube, SHAPE(160, 160))};
    for (size_t i = 0; i < 2 * COUNT_OF(steps); i++) {
        struct bench *bench = bench_on(state, devices[i % 2]);
        assert_true(solve(bench, steps[i / 2]));
        assert_true(working_bytes(bench) < view_size_bytes(&cube) / 4);
        assert_true(i / 2 != 0 || !last_recipe_use(bench->solution));
    }
}

static bool mirrors(struct bench *bench, struct step step)
{
    step.operands[OPERAND_A].blob = step.operands[OPERAND_B].blob = &first_blob;
    assert_true(solve(bench, step));
    return bench->solution->plan.ways >> WAY_GEMM_OF_TRIANGLE & 1;
}

static void test_a_matrix_times_its_own_transpose_is_planned_as_less_work(void **state)
{
    const struct view matrices[] = {SHAPE(3000, 2000), SHAPE(32768, 4096)};
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        struct bench *bench = bench_on(state, devices[i]);
        for (enum dtype dtype = DTYPE_F16; dtype < DTYPE_COMPUTABLE_END; dtype++) {
            struct step step = einsum("ki,kj->ij", matrices[i], matrices[i]);
            step.dtype = step.operands[OPERAND_A].dtype = step.operands[OPERAND_B].dtype = dtype;
            step.out_dtype = dtype == DTYPE_I8 ? DTYPE_I32 : dtype;
            assert_true(solve(bench, step));
            double general_s = bench->solution->estimate_s;
            assert_true(mirrors(bench, step));
            assert_true(bench->solution->estimate_s < 0.7 * general_s);
        }
    }
}

static int int_argument(const struct launch *launch, int index)
{
    int32_t value;
    memcpy(&value, launch->values + launch->args[index].offset_bytes, sizeof value);
    return value;
}

/* The triangle has 272 of Hopper's largest tiles, which is eight more than two waves. */
static void test_the_tip_of_a_triangle_is_done_apart_and_the_rest_follows_it(void **state)
{
    enum { SIDE = 4096, M = 21, N = 22, DIAGONAL = 28 }; /* the last three are places among GEMM_PARAMS */
    struct bench *bench = bench_on(state, &hopper);
    struct view matrix = view_contiguous(DTYPE_F16, 2, (int64_t[]){32768, SIDE});
    struct step step = einsum("ki,kj->ij", matrix, matrix);
    step.dtype = step.out_dtype = DTYPE_F16;
    assert_true(mirrors(bench, step));
    const struct plan *plan = &bench->solution->plan;
    assert_in_range(plan->launch_count, 3, 4);
    int rows = 0;
    for (const struct launch *launch = plan->launches; strcmp(launch->kernel, "mirror") != 0; launch++) {
        assert_int_equal(int_argument(launch, DIAGONAL), rows);
        rows += int_argument(launch, M);
        assert_int_equal(int_argument(launch, N), rows);
    }
    assert_int_equal(rows, SIDE);
}

static void test_only_a_symmetric_product_is_mirrored(void **state)
{
    struct bench *bench = bench_on(state, &cpu);
    const struct view square = SHAPE(600, 600), cube = SHAPE(2, 600, 600);
    assert_true(mirrors(bench, einsum("ik,jk->ji", square, square)));
    assert_true(mirrors(bench, einsum("bki,bkj->bij", cube, cube)));
    assert_true(mirrors(bench, einsum("bik,bjk->ij", cube, cube)));
    assert_true(mirrors(bench, einsum("aki,ckj->aicj", cube, cube)));
    assert_false(mirrors(bench, einsum("aki,ckj->aijc", cube, cube)));
    assert_false(mirrors(bench, product(square, square)));
    assert_false(mirrors(bench, einsum("bki,bkj->bij", cube, STRIDED(cube, 600, 600, 1))));
    struct view shifted = square;
    shifted.offset = 600;
    assert_false(mirrors(bench, einsum("ik,jk->ij", square, shifted)));
}

static void test_a_matrix_and_its_transpose_are_converted_and_split_once(void **state)
{
    struct bench *bench = bench_on(state, &hopper);
    struct view matrix = SHAPE(32768, 4096);
    assert_true(mirrors(bench, einsum("ki,kj->ij", matrix, matrix)));
    assert_true(working_bytes(bench) < 1.1 * view_size_bytes(&matrix));
    struct step narrowed = einsum("ki,kj->ij", matrix, matrix);
    narrowed.dtype = narrowed.out_dtype = DTYPE_BF16;
    assert_true(mirrors(bench, narrowed));
    assert_true(working_bytes(bench) < 0.6 * view_size_bytes(&matrix));
}

static void test_interleaved_matrices_are_pulled_apart(void **state)
{
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        struct bench *bench = bench_on(state, devices[i]);
        assert_true(solve(bench, einsum("ijb,jkb->ikb", SHAPE(128, 128, 128), SHAPE(128, 128, 128))));
        assert_int_equal(last_gemm(bench)->a.batch_stride, 128 * 128);
        assert_int_equal(last_gemm(bench)->b.batch_stride, 128 * 128);
    }
}

static void test_a_few_rows_do_not_become_a_long_batch(void **state)
{
    struct bench *bench = bench_on(state, &cpu);
    assert_true(solve(bench, product(STRIDED(SHAPE(1000, 2, 1024), 3072, 1024, 1), SHAPE(1024, 1024))));
    assert_int_equal(last_gemm(bench)->batch, 1);
}

static void test_a_product_of_broadcasts_keeps_its_rows_and_columns(void **state)
{
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        struct bench *bench = bench_on(state, devices[i]);
        assert_true(solve(bench, product(STRIDED(SHAPE(6000, 8000), 0, 0), STRIDED(SHAPE(8000, 6000), 0, 0))));
        assert_true(last_gemm(bench)->m >= 64 && last_gemm(bench)->n >= 64);
    }
}

static void test_a_broadcast_is_never_spelled_out(void **state)
{
    const struct view cube = SHAPE(2560, 2560, 2560);
    const struct step steps[] = {
        einsum("ijk,l->l", STRIDED(cube, 0, 1, 0), SHAPE(5)),
        einsum("ijk,l->l", STRIDED(cube, 1, 0, 2560), SHAPE(5)),
        einsum("ijk,ijk->", STRIDED(cube, 0, 1, 0), STRIDED(cube, 1, 0, 2560)),
        einsum("ijkl,l->ijk", STRIDED(SHAPE(10, 1000, 10, 100000), 1000000, 0, 100000, 1), SHAPE(100000)),
    };
    for (size_t i = 0; i < 2 * COUNT_OF(steps); i++) {
        struct bench *bench = bench_on(state, devices[i % 2]);
        assert_true(solve(bench, steps[i / 2]));
        assert_true(working_bytes(bench) < 64 << 20);
        assert_true(bench->solution->estimate_s < 0.1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLANNING_TEST(test_with_nothing_to_sum_there_is_one_pass),
        PLANNING_TEST(test_a_chosen_kernel_is_used_even_so),
        PLANNING_TEST(test_sums_across_memory_are_neither_copied_nor_done_one_at_a_time),
        PLANNING_TEST(test_a_matrix_times_its_own_transpose_is_planned_as_less_work),
        PLANNING_TEST(test_the_tip_of_a_triangle_is_done_apart_and_the_rest_follows_it),
        PLANNING_TEST(test_only_a_symmetric_product_is_mirrored),
        PLANNING_TEST(test_a_matrix_and_its_transpose_are_converted_and_split_once),
        PLANNING_TEST(test_interleaved_matrices_are_pulled_apart),
        PLANNING_TEST(test_a_few_rows_do_not_become_a_long_batch),
        PLANNING_TEST(test_a_product_of_broadcasts_keeps_its_rows_and_columns),
        PLANNING_TEST(test_a_broadcast_is_never_spelled_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
