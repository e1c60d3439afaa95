/* Types: promotion, rounding, and the conversion and compaction of views. */
#include <math.h>

#include "array/convert.h"
#include "base/random.h"
#include "base/text.h"
#include "unit/wire_checks.h"

static void promotes_as_documented(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"f16", "f16", "f16"},    {"f16", "i8", "f16"},        {"f16", "u8", "f16"},   {"f16", "i16", "f32"},
        {"f16", "i32", "f64"},    {"f32", "u16", "f32"},       {"f32", "i32", "f64"},  {"f32", "f64", "f64"},
        {"bf16", "bf16", "bf16"}, {"bf16", "f16", "f32"},      {"bf16", "i8", "f32"},  {"bf16", "i64", "f64"},
        {"c64", "f32", "c64"},    {"c64", "f64", "c128"},      {"c64", "i32", "c128"}, {"c64", "bool", "c64"},
        {"i8", "i8", "i8"},       {"i8", "i32", "i32"},        {"i8", "u16", "i32"},   {"bool", "i32", "i32"},
        {"i8", "u8", "i64"},      {"u16", "u16", "i64"},       {"u32", "i32", "i64"},  {"u64", "i64", "i64"},
        {"bool", "bool", "i64"},  {"FLOAT32", "Int16", "f32"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        enum dtype a = dtype_from_text(text_of(cases[i][0])), b = dtype_from_text(text_of(cases[i][1]));
        assert_string_equal(dtype_name(dtype_promote(a, b)), cases[i][2]);
        assert_string_equal(dtype_name(dtype_promote(b, a)), cases[i][2]);
    }
}

/* Every value, every midpoint, and the doubles on either side of each midpoint. */
static void check_rounding(float (*widen)(uint16_t), uint16_t (*narrow)(double), uint16_t infinity)
{
    for (uint16_t bits = 0; bits < infinity; bits++) {
        double low = widen(bits);
        double high = bits + 1 < infinity ? widen(bits + 1) : 2 * low - widen(bits - 1);
        double middle = (low + high) / 2;
        assert_int_equal(narrow(low), bits);
        assert_int_equal(narrow(-low), bits | 0x8000);
        assert_int_equal(narrow(nextafter(middle, 0)), bits);
        assert_int_equal(narrow(middle), bits + bits % 2);
        assert_int_equal(narrow(nextafter(middle, INFINITY)), bits + 1);
    }
    assert_int_equal(narrow(1e300), infinity);
    assert_int_equal(narrow(INFINITY), infinity);
    assert_int_equal(narrow(1e-320), 0);
    assert_true(isnan(widen(narrow(NAN))));
}

static void halves_round_once_to_nearest_even(void **state)
{
    (void)state;
    assert_true(f16_to_float(0x3C00) == 1 && f16_to_float(1) == 0x1p-24F && f16_to_float(0x7BFF) == 65504);
    check_rounding(f16_to_float, f16_from_double, 0x7C00);
    check_rounding(bf16_to_float, bf16_from_double, 0x7F80);
}

static struct view view_of(enum dtype dtype, int rank, const int64_t *shape, const void *data)
{
    struct view view = view_contiguous(dtype, rank, shape);
    assert_true(view_allocate(&view, &heap_allocator, &(struct error){0}));
    memcpy(view.blob->data, data, view.blob->size_bytes);
    return view;
}

/* Each is just above a midpoint, and a double would round it down onto that midpoint. */
static void long_integers_round_once(void **state)
{
    (void)state;
    static const struct {
        enum dtype from, to;
        uint64_t value;
        double expected;
    } cases[] = {
        {DTYPE_I64, DTYPE_F32, 0x1000001000000001, 0x1.000002p60},
        {DTYPE_I64, DTYPE_C64, 0x1000001000000001, 0x1.000002p60},
        {DTYPE_I64, DTYPE_BF16, 0x1010000000000001, 0x1.02p60},
        {DTYPE_U64, DTYPE_F32, 0x8000008000000001, 0x1.000002p63},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct view view = view_of(cases[i].from, 0, NULL, &cases[i].value);
        assert_true(view_convert(&view, cases[i].to, "a", &heap_allocator, &(struct error){0}));
        assert_true(dtype_load(view.dtype, view.blob->data, 0).re == cases[i].expected);
        view_release(&view);
    }
}

static void names_a_value_that_does_not_fit(void **state)
{
    (void)state;
    static const struct {
        double re, im;
        enum dtype to;
        const char *detail;
    } cases[] = {
        {1.5, 0, DTYPE_I32, "b has the value 1.5 at index (1, 0), which i32 cannot hold"},
        {128, 0, DTYPE_I8, "128"},
        {-2147483649.0, 0, DTYPE_I32, "-2147483649"},
        {0x1p63, 0, DTYPE_I64, "9223372036854775808"},
        {NAN, 0, DTYPE_I64, "nan"},
        {1, -2, DTYPE_F64, "(1-2j)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        double values[8] = {-128, 0, 127, 0, cases[i].re, cases[i].im};
        struct view view = view_of(DTYPE_C128, 2, (int64_t[]){2, 2}, values);
        struct error err;
        assert_false(view_convert(&view, cases[i].to, "b", &heap_allocator, &err));
        assert_non_null(strstr(err.detail, cases[i].detail));
        assert_int_equal(view.dtype, DTYPE_C128);
        view_release(&view);
    }
}

static double element_at(const struct view *view, int64_t flat)
{
    int64_t position = view->offset;
    for (int axis = view->rank - 1; axis >= 0; flat /= view->shape[axis--])
        position += flat % view->shape[axis] * view->strides[axis];
    return dtype_load(view->dtype, view->blob->data, position).re;
}

static struct view random_view(enum dtype dtype, uint64_t *seed)
{
    enum { ELEMENTS = 4096 };
    struct view view = view_contiguous(dtype, 1, (int64_t[]){ELEMENTS});
    assert_true(view_allocate(&view, &heap_allocator, &(struct error){0}));
    for (int64_t i = 0; i < ELEMENTS; i++)
        assert_true(dtype_store(dtype, view.blob->data, i,
                                scalar_from_integer(random_next(seed) % (dtype == DTYPE_BOOL ? 2 : 128))));
    view.rank = (int)(random_next(seed) % 4);
    view.offset = ELEMENTS / 2;
    for (int axis = 0; axis < view.rank; axis++) {
        view.shape[axis] = (int64_t)(random_next(seed) % (axis == 1 ? 150 : 5));
        view.strides[axis] = (int64_t)(random_next(seed) % 15) - 7;
    }
    return view;
}

static void converts_and_compacts_any_layout(void **state)
{
    (void)state;
    uint64_t seed = 1;
    struct error err;
    for (int round = 0; round < 8 * DTYPE_END * DTYPE_COMPUTABLE_END; round++) {
        enum dtype from = 1 + round % (DTYPE_END - 1), to = 1 + round / (DTYPE_END - 1) % (DTYPE_COMPUTABLE_END - 1);
        struct view original = random_view(from, &seed);
        struct view view = view_retain(&original);
        assert_true(view_convert(&view, to, "a", &heap_allocator, &err));
        assert_int_equal(view.dtype, to);
        assert_true(view_compact(&view, &heap_allocator, &err));
        assert_int_equal(view.blob->size_bytes, view_size_bytes(&view));
        for (int64_t i = 0; i < view_element_count(&original); i++)
            assert_true(dtype_load(to, view.blob->data, i).re == element_at(&original, i));
        view_release(&view);
        view_release(&original);
    }
}

static void a_broadcast_stays_small(void **state)
{
    (void)state;
    struct view view = view_of(DTYPE_F64, 2, (int64_t[]){1, 2}, (double[]){3, 4});
    view.shape[0] = INT64_MAX;
    view.strides[0] = 0;
    struct error err;
    assert_true(view_convert(&view, DTYPE_F32, "a", &heap_allocator, &err));
    assert_int_equal(view.blob->size_bytes, 2 * sizeof(float));
    assert_true(element_at(&view, 12345) == 4);
    assert_false(view_compact(&view, &heap_allocator, &err));
    assert_int_equal(err.code, ERROR_TOO_LARGE);
    view_release(&view);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(promotes_as_documented),           cmocka_unit_test(halves_round_once_to_nearest_even),
        cmocka_unit_test(long_integers_round_once),         cmocka_unit_test(names_a_value_that_does_not_fit),
        cmocka_unit_test(converts_and_compacts_any_layout), cmocka_unit_test(a_broadcast_stays_small),
    };
    return cmocka_run_group_tests_name("convert", tests, NULL, NULL);
}
