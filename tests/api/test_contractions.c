/* Einsums that are large enough for the planner to choose among its ways, each verified by the daemon too. */
#include "support/suite.h"

TEST(each_way_gives_the_right_result)
{
    const struct {
        const char *equation;
        struct shape a, b, c;
    } cases[] = {
        {"ij,ij->ij", SHAPE(301, 259), SHAPE(301, 259), SHAPE(259)},
        {"ij,kl->ikjl", SHAPE(17, 19), SHAPE(13, 23), SHAPE(19, 1)},
        {"ij,ij->j", SHAPE(301, 259), SHAPE(301, 259), SHAPE(259)},
        {"ij,ij->j", SHAPE(30011, 3), SHAPE(30011, 3), SHAPE(3)},
        {"ijk,ijk->j", SHAPE(47, 41, 43), SHAPE(47, 41, 43), SHAPE(41)},
        {"ijk,ik->j", SHAPE(7, 41, 301), SHAPE(7, 301), SHAPE(41)},
        {"ijk,j->j", SHAPE(47, 41, 43), SHAPE(41), SHAPE(41)},
        {"ijb,jkb->ikb", SHAPE(23, 19, 17), SHAPE(19, 29, 17), SHAPE(29, 1)},
    };
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 1;
    for (enum type type = 0; type < TYPE_COUNT; type++) {
        for (size_t i = 0; i < COUNT_OF(cases) && (type == F32 || type == I32 || is_exhaustive()); i++) {
            struct product product = {.equation = cases[i].equation, .is_scaled = true, .alpha = 3, .beta = -2};
            product.a = tensor_random(type, cases[i].a, &seed);
            product.b = tensor_random(type, cases[i].b, &seed);
            product.c = tensor_random(type == I8 ? I32 : type, cases[i].c, &seed);
            product.activation = type <= F64 && i % 2 ? "silu" : NULL;
            const char *kernel = reply_header(check_product(daemon, product, "verify=true"), "Matmul-Kernel");
            if (daemon_device(daemon).local_mem_bytes > 1024) /* with so little, no other kernel may fit */
                assert_string_not_equal(kernel, "naive");
        }
    }
}

/* Sums of halves are f32, so these results are rounded from scratch, whose neighbouring axes have been merged. */
TEST(a_result_that_is_rounded_from_merged_axes)
{
    struct daemon *daemon = shared_daemon();
    expect_field(http_post(daemon, "/v1/einsum?equation=ji,k,l->ijkl&dtype=f16",
                           json("{'operands': [[[1, 2], [3, 4]], [1, 10], [1, 100]]}")),
                 "data", "[[[[1,100],[10,1000]],[[3,300],[30,3000]]],[[[2,200],[20,2000]],[[4,400],[40,4000]]]]");
    uint64_t seed = 1;
    for (const enum type *type = (enum type[]){F16, BF16, TYPE_COUNT}; *type != TYPE_COUNT; type++) {
        struct product product = {.equation = "nchw,dcr->ndhw"};
        product.a = tensor_random(*type, SHAPE(2, 3, 4, 5), &seed);
        product.b = tensor_random(*type, SHAPE(6, 3, 2), &seed);
        check_product(daemon, product, "");
    }
}

TEST(a_stored_view_is_rounded_to_the_type_of_a_long_einsum)
{
    struct daemon *daemon = shared_daemon();
    expect_status(http_put(daemon, "/v1/matrices/w?dtype=f32", json("[9, 1, 2, 3, 4.001]")), 201);
    const char *view = "{'name': 'w', 'shape': [2, 2], 'strides': [1, 2], 'offset': 1}";
    expect_field(http_post(daemon, "/v1/einsum?equation=i,ij,j->j&dtype=bf16&out_dtype=f32",
                           json("{'operands': [[1, 10], %s, [1, 2]]}", view)),
                 "data", "[21,86]");
}

static struct reply einsum(const char *query, const char *a, const char *b)
{
    return http_post(shared_daemon(), text("/v1/einsum?verify=true&%s", query), json("{'a': %s, 'b': %s}", a, b));
}

TEST(a_broadcast_is_summed_without_a_copy)
{
    const char *cube = "{'data': [1, 2, 4], 'shape': [65536, 3, 131072], 'strides': [0, 1, 0]}";
    expect_field(einsum("equation=ijk,l->l&dtype=f32", cube, "[1, -0.5]"), "data", "[60129542144,-30064771072]");
    expect_field(einsum("equation=ijk,l->l&dtype=i32", cube, "[1, 3]"), "data", "[0,0]"); /* 7 * 2^33 wraps */
}

TEST(a_result_that_repeats_is_right_in_every_place)
{
    const char *a = "{'data': [1, 2, 3, 4, 6], 'shape': [2, 3, 2, 20000], 'strides': [3, 0, 1, 0]}";
    expect_field(einsum("equation=ijkl,l->ijk&dtype=f32", a, "{'data': [1], 'shape': [20000], 'strides': [0]}"), "data",
                 "[[[20000,40000],[20000,40000],[20000,40000]],[[80000,120000],[80000,120000],[80000,120000]]]");
}

static void check_gram(struct daemon *daemon, struct product product)
{
    product.b = product.a;
    expect_status(http_put(daemon, "/v1/matrices/gram", npy_encode(product.a)), 201);
    struct bytes addend = product.c ? npy_encode(product.c) : bytes_of("");
    expect_product(http_post(daemon, product_path(product, "a=gram&b=gram"), addend), product);
    expect_status(http_delete(daemon, "/v1/matrices/gram"), 204);
}

/* Large enough for one triangle to be computed and mirrored, also on a GPU. */
TEST(a_matrix_times_its_own_transpose)
{
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 1;
    for (enum type type = 0; type < TYPE_COUNT; type++) {
        if (type != F32 && type != C64 && !is_exhaustive())
            continue;
        int64_t n = daemon_device(daemon).is_slow ? 501 : 2101;
        struct product product = {.a = tensor_random(type, SHAPE(n / 2, n), &seed),
                                  .trans_a = "conj",
                                  .is_scaled = true,
                                  .alpha = -2,
                                  .sample_count = 5000};
        product.activation = type <= F64 ? "silu" : NULL;
        check_gram(daemon, product);
        /* Neither this alpha nor this c is the same across the diagonal. */
        product.alpha = types[type].is_complex ? 2 - 3 * I : 2;
        check_gram(daemon, product);
        product.c = tensor_random(type == I8 ? I32 : type, SHAPE(n, n), &seed);
        product.beta = 3;
        check_gram(daemon, product);
        product.a = tensor_random(type, SHAPE(2, n, n / 3), &seed);
        product.trans_a = NULL;
        product.trans_b = "true";
        product.beta = 0;
        check_gram(daemon, product);
    }
    assert_null(strstr(daemon_log(daemon), "withdrawn"));
}

/* On an H100, the top rows of this triangle are a launch of their own. A CPU would take long over it. */
TEST(a_triangle_of_just_over_whole_waves_of_tiles)
{
    struct daemon *daemon = shared_daemon();
    int64_t n = daemon_device(daemon).is_slow ? 256 : 4096;
    const enum type chosen[] = {F16, I8, F64};
    uint64_t seed = 2;
    for (size_t i = 0; i < sizeof chosen / sizeof *chosen; i++)
        check_gram(daemon, (struct product){.a = tensor_random(chosen[i], SHAPE(3 * n + 8, n), &seed),
                                            .trans_a = "true",
                                            .sample_count = 5000});
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(each_way_gives_the_right_result),
                     cmocka_unit_test(a_result_that_is_rounded_from_merged_axes),
                     cmocka_unit_test(a_stored_view_is_rounded_to_the_type_of_a_long_einsum),
                     cmocka_unit_test(a_broadcast_is_summed_without_a_copy),
                     cmocka_unit_test(a_result_that_repeats_is_right_in_every_place),
                     cmocka_unit_test(a_matrix_times_its_own_transpose),
                     cmocka_unit_test(a_triangle_of_just_over_whole_waves_of_tiles));
}
