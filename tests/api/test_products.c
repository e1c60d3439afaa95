/* Seeded random products on every kernel family, element by element against the reference. */
#include "api/families.h"

static const char *random_transpose(enum type type, uint64_t *seed)
{
    static const char *const choices[] = {NULL, "true", "conj"};
    return choices[random_between(seed, 0, types[type].is_complex ? 2 : 1)];
}

static wide random_scalar(enum type type, uint64_t *seed)
{
    wide real = (long double)random_between(seed, -12, 12) / (type_is_integer(type) ? 1 : 4);
    return types[type].is_complex ? real + (long double)random_between(seed, -2, 2) * I : real;
}

static struct product transposed_product(enum type type, const int64_t mnk[3], const char *trans_a, const char *trans_b,
                                         uint64_t *seed)
{
    int64_t m = mnk[0], n = mnk[1], k = mnk[2];
    struct product product = {.trans_a = trans_a, .trans_b = trans_b};
    product.a = tensor_random(type, trans_a ? SHAPE(k, m) : SHAPE(m, k), seed);
    product.b = tensor_random(type, trans_b ? SHAPE(n, k) : SHAPE(k, n), seed);
    return product;
}

static void check_random_shapes(enum type type, bool widens)
{
    struct daemon *daemon = shared_daemon();
    skip_unless(daemon_device(daemon).has_type[type], "a device with this type");
    uint64_t seed = 100 + type;
    for (int round = 0; round < 16; round++) {
        int64_t mnk[3];
        for (int axis = 0; axis < 3; axis++)
            mnk[axis] = random_between(&seed, 1, random_between(&seed, 0, 2) ? 150 : 9);
        const char *trans_a = random_transpose(type, &seed), *trans_b = random_transpose(type, &seed);
        struct product product = transposed_product(type, mnk, trans_a, trans_b, &seed);
        product.widens = widens;
        if (round % 2) {
            product.c =
                tensor_random(widens || type == I8 ? types[type].accumulator : type, SHAPE(mnk[0], mnk[1]), &seed);
            product.is_scaled = true;
            product.alpha = random_scalar(type, &seed);
            product.beta = random_scalar(type, &seed);
        }
        check_on_each_family(daemon, product);
    }
}

#define TEST_TYPE(name, type, widens)                                                                                  \
    TEST(name)                                                                                                         \
    {                                                                                                                  \
        check_random_shapes(type, widens);                                                                             \
    }

TEST_TYPE(random_f16, F16, false)
TEST_TYPE(random_bf16, BF16, false)
TEST_TYPE(random_f16_into_f32, F16, true)
TEST_TYPE(random_bf16_into_f32, BF16, true)
TEST_TYPE(random_f32, F32, false)
TEST_TYPE(random_f64, F64, false)
TEST_TYPE(random_c64, C64, false)
TEST_TYPE(random_c128, C128, false)
TEST_TYPE(random_i8, I8, false)
TEST_TYPE(random_i32, I32, false)
TEST_TYPE(random_i64, I64, false)

/* Matrix units serve small shapes only in half types. */
static enum type type_for(const char *family)
{
    return strcmp(family, "tensor") == 0 ? F16 : F32;
}

struct sweep {
    const struct daemon *daemon;
    const char *family;
};

static void sweep_small_sizes(void *context, int mode)
{
    const struct sweep *sweep = context;
    uint64_t seed = (uint64_t)mode;
    for (int64_t size = 0; size < 17 * 17 * 17; size++) {
        void *mark = arena_mark();
        int64_t mnk[3] = {1 + size % 17, 1 + size / 17 % 17, 1 + size / 17 / 17};
        struct product product =
            transposed_product(type_for(sweep->family), mnk, mode & 1 ? "true" : NULL, mode & 2 ? "true" : NULL, &seed);
        assert_true(check_on_family(sweep->daemon, product, sweep->family));
        arena_release(mark);
    }
}

TEST(every_size_to_17_in_all_four_transpose_modes)
{
    struct daemon *daemon = shared_daemon();
    FOR_EACH_FAMILY (family, daemon)
        run_threads(4, sweep_small_sizes, &(struct sweep){daemon, family});
}

/* Tiles, panels and thresholds are all powers of two, or three times one. */
TEST(one_below_at_and_above_every_tile_size)
{
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 7;
    for (int64_t edge = 4; edge <= 4096; edge = edge & (edge - 1) ? edge / 3 * 4 : edge / 2 * 3) {
        for (int variant = 0; variant < 9; variant++) {
            void *mark = arena_mark();
            int64_t mnk[3] = {37, 70, 21};
            mnk[variant / 3] = edge - 1 + variant % 3;
            FOR_EACH_FAMILY (family, daemon)
                check_on_family(daemon, product_random(type_for(family), mnk[0], mnk[1], mnk[2], &seed), family);
            check_product(daemon, product_random(F32, mnk[0], mnk[1], mnk[2], &seed), "");
            arena_release(mark);
        }
    }
}

TEST(large_thin_and_deep_shapes)
{
    static const int64_t shapes[][3] = {{515, 770, 1031}, {512, 512, 512}, {1, 3001, 515},  {3001, 1, 515},
                                        {7, 2050, 1024},  {1, 1, 300007},  {24, 20, 70001}, {1030, 1100, 1}};
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 8;
    for (size_t i = 0; i < COUNT_OF(shapes) * 3; i++) {
        void *mark = arena_mark();
        enum type type = (enum type[]){F32, F64, BF16}[i % 3];
        struct product product = transposed_product(type, shapes[i / 3], NULL, i % 2 ? "true" : NULL, &seed);
        product.sample_count = 4000;
        check_product(daemon, product, "");
        FOR_EACH_FAMILY (family, daemon) {
            if (type == type_for(family) || strcmp(family, "tensor") == 0)
                check_on_family(daemon, product, family);
        }
        arena_release(mark);
    }
}

TEST(each_precision_meets_its_bound)
{
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 9;
    struct product product = product_random(F32, 520, 650, 777, &seed);
    product.sample_count = 10000;
    check_product(daemon, product, "precision=full");
    check_product(daemon, product, "precision=ieee");
    product.is_tf32 = true;
    check_product(daemon, product, "");
}

TEST(numpy_shape_rules)
{
    const struct shape cases[][2] = {
        {SHAPE(7), SHAPE(7)},
        {SHAPE(7), SHAPE(7, 5)},
        {SHAPE(3, 7), SHAPE(7)},
        {SHAPE(7), SHAPE(4, 7, 5)},
        {SHAPE(4, 3, 7), SHAPE(7)},
        {SHAPE(4, 3, 7), SHAPE(7, 5)},
        {SHAPE(3, 7), SHAPE(4, 7, 5)},
        {SHAPE(9, 33, 20), SHAPE(9, 20, 65)},
        {SHAPE(2, 1, 3, 7), SHAPE(6, 7, 5)},
        {SHAPE(2, 1, 2, 1, 2, 1, 3, 7), SHAPE(1, 3, 1, 3, 1, 3, 7, 5)},
        {SHAPE(0, 7), SHAPE(7, 5)},
        {SHAPE(3, 7), SHAPE(7, 0)},
        {SHAPE(3, 0), SHAPE(0, 5)},
        {SHAPE(0, 3, 7), SHAPE(7, 5)},
        {SHAPE(0), SHAPE(0)},
    };
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 10;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        FOR_EACH_FAMILY (family, daemon) {
            struct product product = {.a = tensor_random(type_for(family), cases[i][0], &seed)};
            product.b = tensor_random(type_for(family), cases[i][1], &seed);
            check_on_family(daemon, product, family);
        }
    }
}

TEST(c_broadcasts_to_the_result)
{
    const struct shape shapes[] = {SCALAR_SHAPE,  SHAPE(35),      SHAPE(19, 1),    SHAPE(1, 35),
                                   SHAPE(19, 35), SHAPE(4, 1, 1), SHAPE(4, 19, 35)};
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 11;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        FOR_EACH_FAMILY (family, daemon) {
            struct product product = {.a = tensor_random(type_for(family), SHAPE(4, 19, 7), &seed)};
            product.b = tensor_random(type_for(family), SHAPE(7, 35), &seed);
            product.c = tensor_random(type_for(family), shapes[i], &seed);
            check_on_family(daemon, product, family);
        }
    }
}

/* A view of random data, as JSON, and the dense tensor that it stands for. */
static const char *random_view(enum type type, int rows, int columns, const struct tensor **dense, uint64_t *seed)
{
    enum { LONGEST_STRIDE = 9, OFFSET = 1000 };
    const struct tensor *data = tensor_random(type, SHAPE(2 * OFFSET), seed);
    int row_stride = (int)random_between(seed, -LONGEST_STRIDE, LONGEST_STRIDE);
    int column_stride = (int)random_between(seed, -2, 2);
    struct tensor *copy = tensor_zeros(type, SHAPE(rows, columns));
    for (int i = 0; i < rows * columns; i++)
        tensor_set(copy, i, tensor_get(data, OFFSET + i / columns * row_stride + i % columns * column_stride));
    *dense = copy;
    return json("{'base64': '%s', 'dtype': '%s', 'shape': [%d, %d], 'strides': [%d, %d], 'offset': %d}",
                base64_encode(data->bytes), types[type].name, rows, columns, row_stride, column_stride, OFFSET)
        .data;
}

TEST(views_with_zero_and_negative_strides)
{
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 12;
    FOR_EACH_FAMILY (family, daemon) {
        for (int round = 0; round < 25; round++) {
            struct product product = {0};
            const char *a = random_view(type_for(family), 33, 18, &product.a, &seed);
            const char *b = random_view(type_for(family), 18, 70, &product.b, &seed);
            const char *c = random_view(type_for(family), 33, 70, &product.c, &seed);
            struct bytes body = json("{'a': %s, 'b': %s, 'c': %s, 'kernel': '%s'}", a, b, c, family);
            expect_product(http_post(daemon, "/v1/matmul", body), product);
        }
    }
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(random_f16), cmocka_unit_test(random_bf16), cmocka_unit_test(random_f16_into_f32),
                     cmocka_unit_test(random_bf16_into_f32), cmocka_unit_test(random_f32), cmocka_unit_test(random_f64),
                     cmocka_unit_test(random_c64), cmocka_unit_test(random_c128), cmocka_unit_test(random_i8),
                     cmocka_unit_test(random_i32), cmocka_unit_test(random_i64),
                     cmocka_unit_test(every_size_to_17_in_all_four_transpose_modes),
                     cmocka_unit_test(one_below_at_and_above_every_tile_size),
                     cmocka_unit_test(large_thin_and_deep_shapes), cmocka_unit_test(each_precision_meets_its_bound),
                     cmocka_unit_test(numpy_shape_rules), cmocka_unit_test(c_broadcasts_to_the_result),
                     cmocka_unit_test(views_with_zero_and_negative_strides));
}
