/* The exact cases of docs/api.md, by every way that a request can reach a product. */
#include "api/families.h"
#include "support/exact_cases.h"

#define FOR_EACH_CASE(exact, a_side)                                                                                   \
    for (const struct exact_case *(exact) = exact_cases; (exact)->name; (exact)++)                                     \
        for (int(a_side) = 0; (a_side) < 2; (a_side)++)

/* b is n x k. The result has the type of the sums. */
struct example {
    const char *name;
    struct tensor *a, *b, *result;
};

static struct tensor *make_lines(const struct exact_case *exact, int side, enum type type, int64_t count, int64_t k)
{
    struct exact_format format = {types[type].precision_bits, types[type].min_exponent, 3 - types[type].min_exponent};
    struct tensor *lines = tensor_zeros(type, SHAPE(count, k));
    for (int64_t i = 0; i < lines->count; i++) {
        double re = exact->value((struct exact_place){side, i / k, i % k, k, false}, format);
        double im =
            types[type].is_complex ? exact->value((struct exact_place){side, i / k, i % k, k, true}, format) : 0;
        tensor_set(lines, i, re + im * I);
    }
    return lines;
}

/* Doubles hold these sums exactly. */
static struct example make_example(const struct exact_case *exact, int a_side, enum type a_type, enum type b_type,
                                   struct shape mnk)
{
    int64_t m = mnk.extents[0], n = mnk.extents[1], k = mnk.extents[2];
    struct example example = {text("%s, with side %d in a", exact->name, a_side),
                              make_lines(exact, a_side, a_type, m, k), make_lines(exact, !a_side, b_type, n, k),
                              tensor_zeros(types[a_type].accumulator, SHAPE(m, n))};
    const double complex *a = (const void *)tensor_converted(example.a, C128)->bytes.data;
    const double complex *b = (const void *)tensor_converted(example.b, C128)->bytes.data;
    for (int64_t i = 0; i < m * n; i++) {
        double complex sum = 0;
        for (int64_t p = 0; p < k; p++)
            sum += a[i / n * k + p] * b[i % n * k + p];
        tensor_set(example.result, i, sum);
    }
    return example;
}

static struct bytes both(struct example example)
{
    return JOIN(npy_encode(example.a), npy_encode(example.b));
}

static void expect_exact(struct reply reply, struct example example)
{
    const struct tensor *got = reply_tensor(reply), *want = tensor_converted(example.result, got->type);
    assert_int_equal(got->count, want->count);
    for (int64_t i = 0; i < got->count; i++)
        if (tensor_get(got, i) != tensor_get(want, i))
            fail_msg("%s: %s in %s by %s gives %La, not %La", reply.path, example.name, types[example.a->type].name,
                     reply_header(reply, "Matmul-Kernel"), creall(tensor_get(got, i)), creall(tensor_get(want, i)));
}

/* A GPU leaves products this small to its plain kernels, unless its matrix units are asked for. */
static const char *kernel_for(enum type type)
{
    struct device_info device = daemon_device(shared_daemon());
    return device_has_family(&device, "tensor") && types[type].precision_bits <= 24 ? "tensor" : "auto";
}

static void store(const char *name, const struct tensor *tensor)
{
    assert_in_range(http_put(shared_daemon(), text("/v1/matrices/%s", name), npy_encode(tensor)).status, 200, 201);
}

/* The second use of a stored matrix finds its derived copy. */
static void check_sent_and_stored(enum type a_type, enum type b_type, struct shape mnk)
{
    struct daemon *daemon = shared_daemon();
    const char *sent = text("/v1/matmul?trans_b=true&kernel=%s", kernel_for(a_type));
    FOR_EACH_CASE (exact, a_side) {
        void *mark = arena_mark();
        struct example example = make_example(exact, a_side, a_type, b_type, mnk);
        expect_exact(http_post(daemon, sent, both(example)), example);
        store("b", example.b);
        const char *path = text("%s&b=b&out_dtype=%s", sent, types[example.result->type].name);
        for (int use = 0; use < 2; use++)
            expect_exact(http_post(daemon, path, npy_encode(example.a)), example);
        arena_release(mark);
    }
}

TEST(every_type)
{
    struct device_info device = daemon_device(shared_daemon());
    for (enum type type = 0; !type_is_integer(type); type++)
        if (device.has_type[type])
            check_sent_and_stored(type, type, SHAPE(37, 70, 136));
}

TEST(few_rows_and_a_long_sum)
{
    check_sent_and_stored(F32, F32, SHAPE(9, 50, 4200));
}

TEST(half_weights)
{
    check_sent_and_stored(F32, BF16, SHAPE(19, 70, 300));
    check_sent_and_stored(F32, F16, SHAPE(19, 70, 300));
}

TEST(every_family)
{
    struct daemon *daemon = shared_daemon();
    FOR_EACH_CASE (exact, a_side) {
        struct example example = make_example(exact, a_side, F32, F32, SHAPE(37, 70, 136));
        FOR_EACH_FAMILY (family, daemon)
            expect_exact(http_post(daemon, text("/v1/matmul?trans_b=true&kernel=%s", family), both(example)), example);
    }
}

TEST(an_einsum_with_merged_axes)
{
    struct daemon *daemon = shared_daemon();
    FOR_EACH_CASE (exact, a_side) {
        struct example example = make_example(exact, a_side, F32, F32, SHAPE(36, 70, 136));
        example.a->shape = SHAPE(3, 12, 8, 17);
        example.b->shape = SHAPE(70, 8, 17);
        const char *path = text("/v1/einsum?equation=bipq,jpq-%%3Ebij&kernel=%s", kernel_for(F32));
        expect_exact(http_post(daemon, path, both(example)), example);
    }
}

TEST(operands_that_earlier_steps_made)
{
    struct daemon *daemon = shared_daemon();
    const struct bytes steps = json("[{'op': 'einsum', 'equation': 'ij->ji', 'a': 'y', 'as': 'turned'},"
                                    " {'op': 'add', 'a': 'x', 'b': 'x', 'beta': 0, 'as': 'copy'},"
                                    " {'op': 'matmul', 'a': 'copy', 'b': 'turned', 'kernel': '%s'}]",
                                    kernel_for(F32));
    FOR_EACH_CASE (exact, a_side) {
        struct example example = make_example(exact, a_side, F32, F32, SHAPE(37, 70, 136));
        expect_exact(CALL(daemon, .path = "/v1/steps?format=npy",
                          .parts = PARTS({"steps", steps}, {"x", npy_encode(example.a)}, {"y", npy_encode(example.b)})),
                     example);
    }
}

/* Enough rows to be screened or sifted. */
TEST(the_scores_of_a_search)
{
    enum { QUERIES = 20, ROWS = 2100, TOP_K = 3 };
    struct daemon *daemon = shared_daemon();
    for (enum type type = F16; type <= F32; type++)
        FOR_EACH_CASE (exact, a_side) {
            void *mark = arena_mark();
            struct example example = make_example(exact, a_side, F32, type, SHAPE(QUERIES, ROWS, 64));
            store("rows", example.b);
            const char *path = text("/v1/search?b=rows&top_k=%d&kernel=%s", TOP_K, kernel_for(F32));
            struct reply reply = http_post(daemon, path, npy_encode(example.a));
            struct bytes files = expect_status(reply, 200).body;
            npy_decode(&files);
            const struct tensor *indices = npy_decode(&files), *all = example.result;
            example.result = tensor_zeros(F32, SHAPE(QUERIES, TOP_K));
            for (int64_t i = 0; i < indices->count; i++)
                tensor_set(example.result, i, tensor_get(all, i / TOP_K * ROWS + (int64_t)tensor_get(indices, i)));
            expect_exact(reply, example);
            arena_release(mark);
        }
}

/* A GPU splits the operands of so large a product beforehand. */
TEST(a_large_product)
{
    enum { M = 1100, N = 1030, K = 520 };
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 1;
    for (enum type type = F32; type <= C64; type += C64 - F32) {
        struct example example = {"one-hot rows", tensor_zeros(type, SHAPE(M, K)),
                                  tensor_random(type, SHAPE(K, N), &seed), tensor_zeros(type, SHAPE(M, N))};
        for (int64_t row = 0; row < M; row++) {
            int64_t picked = random_between(&seed, 0, K - 1);
            tensor_set(example.a, row * K + picked, 1);
            for (int64_t col = 0; col < N; col++)
                tensor_set(example.result, row * N + col, tensor_get(example.b, picked * N + col));
        }
        store("b", example.b);
        expect_exact(http_post(daemon, "/v1/matmul", both(example)), example);
        expect_exact(http_post(daemon, "/v1/matmul?b=b", npy_encode(example.a)), example);
    }
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(every_type), cmocka_unit_test(few_rows_and_a_long_sum),
                     cmocka_unit_test(half_weights), cmocka_unit_test(every_family),
                     cmocka_unit_test(an_einsum_with_merged_axes), cmocka_unit_test(operands_that_earlier_steps_made),
                     cmocka_unit_test(the_scores_of_a_search), cmocka_unit_test(a_large_product));
}
