/* Results that matrix libraries and tensor servers often get wrong, on every kernel family. */
#include <math.h>

#include "api/families.h"

static void expect_all_on_each_family(struct product product, wide value)
{
    struct daemon *daemon = shared_daemon();
    FOR_EACH_FAMILY (family, daemon) {
        struct reply reply = http_post(daemon, product_path(product, text("kernel=%s", family)), product_body(product));
        if (!family_declined(reply, family, product.a->type))
            expect_all(reply_tensor(reply), value);
    }
}

static struct product ones(enum type type, struct shape a, struct shape b)
{
    return (struct product){.a = tensor_filled(type, a, 1), .b = tensor_filled(type, b, 1)};
}

static void expect_matmul(const char *body, const char *data)
{
    expect_data_on_each_family(shared_daemon(), "/v1/matmul", body, data);
}

TEST(every_element_is_overwritten)
{
    shared_daemon();
    const struct tensor *twos = tensor_filled(F32, SHAPE(512, 512), 2), *c = tensor_filled(F32, SHAPE(512, 512), 69);
    expect_all_on_each_family((struct product){twos, twos, c, .is_scaled = true, .alpha = 1, .beta = 0}, 2048);
}

TEST(three_different_sizes)
{
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 1;
    check_on_each_family(daemon, product_random(F32, 3, 5, 7, &seed));
    check_on_each_family(daemon, product_random(F16, 3, 5, 7, &seed));
}

TEST(sizes_that_are_not_multiples_of_the_group)
{
    struct daemon *daemon = shared_daemon();
    struct product product = ones(F32, SHAPE(3, 2048), SHAPE(2048, 1000));
    expect_all_on_each_family(product, 2048);
    expect_all(reply_tensor(check_product(daemon, product, "kernel=naive&work_group=16x16")), 2048);
    expect_all_on_each_family(ones(F64, SHAPE(129, 129), SHAPE(129, 129)), 129);
}

TEST(a_dft_finds_the_tone)
{
    enum { POINTS = 1024, TONE = 37 };
    struct daemon *daemon = shared_daemon();
    struct tensor *dft = tensor_zeros(C64, SHAPE(POINTS, POINTS)), *tone = tensor_zeros(C64, SHAPE(POINTS));
    for (int i = 0; i < POINTS; i++)
        tensor_set(tone, i, cexp(2 * M_PI * I * (TONE * i % POINTS) / POINTS));
    for (int i = 0; i < POINTS * POINTS; i++)
        tensor_set(dft, i, cexp(-2 * M_PI * I * (i / POINTS * (i % POINTS) % POINTS) / POINTS));
    FOR_EACH_FAMILY (family, daemon) {
        struct reply reply =
            http_post(daemon, text("/v1/matmul?kernel=%s", family), JOIN(npy_encode(dft), npy_encode(tone)));
        if (family_declined(reply, family, C64))
            continue;
        const struct tensor *spectrum = reply_tensor(reply);
        for (int bin = 0; bin < POINTS; bin++)
            assert_true(cabsl(tensor_get(spectrum, bin) - (bin == TONE ? POINTS : 0)) < 0.25);
    }
}

TEST(a_contraction_with_a_summed_out_letter)
{
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 2;
    struct product product = {.a = tensor_random(F32, SHAPE(2), &seed), .equation = "p,jxpi->ijx"};
    product.b = tensor_random(F32, SHAPE(4, 8, 2, 2), &seed);
    check_on_each_family(daemon, product);
}

TEST(beta_zero_never_reads_c)
{
    expect_matmul("{'a': [[1,2],[3,4]], 'b': [[5,6],[7,8]], 'c': [['NaN','NaN'],['NaN','NaN']], 'beta': 0}",
                  "[[19,22],[43,50]]");
    expect_matmul("{'a': [[1,2],[3,4]], 'b': [[5,6],[7,8]], 'c': 'NaN', 'beta': 0, 'dtype': 'f32'}",
                  "[[19,22],[43,50]]");
}

TEST(alpha_zero_never_reads_a_or_b)
{
    expect_matmul("{'a': [['NaN']], 'b': [[1]], 'c': [[3]], 'alpha': 0, 'beta': 2}", "[[6]]");
    expect_matmul("{'a': [[1]], 'b': [['Infinity']], 'alpha': 0}", "[[0]]");
}

TEST(k_zero_leaves_beta_times_c)
{
    expect_matmul("{'a': [[],[]], 'b': {'data': [], 'shape': [0,2]}, 'c': [[1,2],[3,4]], 'beta': 2}", "[[2,4],[6,8]]");
}

TEST(a_batch_beyond_16_bits)
{
    struct daemon *daemon = shared_daemon();
    expect_all_on_each_family(ones(F32, SHAPE(131072, 1, 1), SHAPE(131072, 1, 1)), 1);
    uint64_t seed = 3;
    const struct tensor *a = tensor_random(F16, SHAPE(70001, 1, 2), &seed);
    check_on_each_family(daemon, (struct product){.a = a, .b = tensor_random(F16, SHAPE(70001, 2, 1), &seed)});
}

TEST(no_bytes_of_an_earlier_job_show)
{
    shared_daemon();
    for (int64_t size = 3; size < 400; size *= 5) {
        const struct tensor *nans = tensor_filled(F32, SHAPE(size + 1, size + 1), NAN);
        for (int round = 0; round < 2; round++) {
            struct product poison = {nans, nans, nans, .sample_count = 10};
            check_on_each_family(shared_daemon(), poison);
            int64_t k = round ? size : 0;
            expect_all_on_each_family(ones(F32, SHAPE(size, k), SHAPE(k, size)), (long double)k);
        }
    }
}

TEST(halves_accumulate_in_f32)
{
    shared_daemon();
    expect_all_on_each_family(ones(F16, SHAPE(4096), SHAPE(4096)), 4096);
    expect_all_on_each_family(ones(BF16, SHAPE(20, 4096), SHAPE(4096, 20)), 4096);
}

TEST(the_program_cache_tells_types_apart)
{
    for (int start = 0; start < 2; start++) {
        struct daemon *daemon = DAEMON(0);
        const char *route = "/v1/matmul";
        for (int turn = 0; turn < 2; turn++) {
            expect_data_on_each_family(daemon, route, "{'a': [[16777217]], 'b': [[1]], 'dtype': 'f64'}",
                                       "[[16777217]]");
            expect_data_on_each_family(daemon, route, "{'a': [[16777217]], 'b': [[1]], 'dtype': 'f32'}",
                                       "[[16777216]]");
        }
        daemon_stop(daemon);
    }
}

TEST(json_loses_no_digits)
{
    expect_matmul("{'a': [[1111115]], 'b': [[0.5]], 'dtype': 'f32'}", "[[555557.5]]");
    expect_matmul("{'a': [[0.1]], 'b': [[3]]}", "[[0.30000000000000004]]");
    expect_matmul("{'a': [[0.1]], 'b': [[1]], 'dtype': 'f32', 'precision': 'ieee'}", "[[0.1]]");
    expect_matmul("{'a': [[9007199254740993]], 'b': [[1]], 'dtype': 'i64'}", "[[9007199254740993]]");
}

TEST(overflow_is_still_json)
{
    expect_matmul("{'a': [[3e38]], 'b': [[10, -10]], 'dtype': 'f32'}", "[['Infinity','-Infinity']]");
    expect_matmul("{'a': [[60000]], 'b': [[2]], 'dtype': 'f16'}", "[['Infinity']]");
}

TEST(non_finite_values_stay_in_their_row_and_column)
{
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 4;
    for (enum type type = F16; type <= F64; type++) {
        struct tensor *a = tensor_random(type, SHAPE(35, 41), &seed), *b = tensor_random(type, SHAPE(41, 67), &seed);
        tensor_set(a, a->count - 1, INFINITY);
        tensor_set(a, 41, NAN);
        tensor_set(b, b->count - 1, -INFINITY);
        check_on_each_family(daemon, (struct product){.a = a, .b = b});
    }
}

TEST(one_infinity_in_a_large_product_makes_no_nan)
{
    enum { SIZE = 2048, ROW = 1234 };
    struct daemon *daemon = shared_daemon();
    struct device_info device = daemon_device(daemon);
    struct tensor *a = tensor_filled(F32, SHAPE(SIZE, SIZE), 1);
    tensor_set(a, ROW * SIZE + 77, INFINITY);
    for (const char *const *family = listed_families(daemon);; family++) {
        /* Forced onto a CPU, the families that are not made for it would take a minute over all the columns. */
        bool is_made_for_cpu = *family ? strcmp(*family, "vector") == 0 : device.is_cpu;
        int64_t columns = device.is_slow && !is_made_for_cpu ? 33 : SIZE;
        struct bytes body = JOIN(npy_encode(a), npy_encode(tensor_filled(F32, SHAPE(SIZE, columns), 1)));
        struct reply reply = http_post(daemon, text("/v1/matmul?kernel=%s", *family ? *family : "auto"), body);
        struct tensor *expected = tensor_filled(F32, SHAPE(SIZE, columns), SIZE);
        for (int64_t column = 0; column < columns; column++)
            tensor_set(expected, ROW * columns + column, INFINITY);
        if (!*family || !family_declined(reply, *family, F32))
            expect_same_tensor(reply_tensor(reply), expected);
        if (!*family)
            break;
    }
}

TEST(the_largest_f32_survives_a_large_product)
{
    struct daemon *daemon = shared_daemon();
    struct tensor *a = tensor_zeros(F32, SHAPE(1024, 1024));
    tensor_set(a, 1023 * 1024 + 5, 0x1.fffffep127);
    check_product(daemon, (struct product){a, tensor_filled(F32, SHAPE(1024, 1024), 0.5), .sample_count = 5000}, "");
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(every_element_is_overwritten), cmocka_unit_test(three_different_sizes),
                     cmocka_unit_test(sizes_that_are_not_multiples_of_the_group),
                     cmocka_unit_test(a_dft_finds_the_tone), cmocka_unit_test(a_contraction_with_a_summed_out_letter),
                     cmocka_unit_test(beta_zero_never_reads_c), cmocka_unit_test(alpha_zero_never_reads_a_or_b),
                     cmocka_unit_test(k_zero_leaves_beta_times_c), cmocka_unit_test(a_batch_beyond_16_bits),
                     cmocka_unit_test(no_bytes_of_an_earlier_job_show), cmocka_unit_test(halves_accumulate_in_f32),
                     cmocka_unit_test(the_program_cache_tells_types_apart), cmocka_unit_test(json_loses_no_digits),
                     cmocka_unit_test(overflow_is_still_json),
                     cmocka_unit_test(non_finite_values_stay_in_their_row_and_column),
                     cmocka_unit_test(one_infinity_in_a_large_product_makes_no_nan),
                     cmocka_unit_test(the_largest_f32_survives_a_large_product));
}
