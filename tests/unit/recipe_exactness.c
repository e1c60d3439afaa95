#include "unit/recipe_exactness.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "device/device.h"
#include "device/direct.h"
#include "support/exact_cases.h"

struct layout {
    struct gemm_shape shape;
    bool trans_a, trans_b;
    enum dtype a_half, b_half; /* what an operand of an f32 product holds instead */
};

/* A long k is cut into parts, and changes how mma.cl splits. */
static const struct layout layouts[] = {
    {.shape = {2, 72, 80, 264}},
    {.shape = {1, 19, 70, 4200}, .trans_b = true},
    {.shape = {1, 131, 200, 75}, .trans_a = true},
    {.shape = {1, 1, 260, 300}},
    {.shape = {1, 5, 19, 8200}, .trans_b = true},
    {.shape = {1, 19, 70, 2100}, .trans_b = true, .b_half = DTYPE_BF16},
    {.shape = {1, 40, 24, 136}, .a_half = DTYPE_F16},
};

struct exact_operand {
    struct blob *blob;
    double complex *lines; /* each along k */
};

static struct exact_format format_of(enum dtype dtype)
{
    return dtype == DTYPE_F16                         ? (struct exact_format){11, -13, 16}
           : dtype == DTYPE_BF16                      ? (struct exact_format){8, -125, 128}
           : dtype == DTYPE_F32 || dtype == DTYPE_C64 ? (struct exact_format){24, -125, 128}
                                                      : (struct exact_format){53, -1021, 1024};
}

static struct blob *allocate(enum dtype dtype, int64_t count)
{
    struct error err;
    struct blob *blob = blob_allocate(&heap_allocator, (size_t)count * dtype_size(dtype), &err);
    assert_non_null(blob);
    memset(blob->data, 0x7F, blob->size_bytes);
    return blob;
}

/* The matrix's rows are the lines. */
static struct exact_operand make_operand(const struct exact_case *exact, int side, const struct gemm *gemm,
                                         struct matrix matrix, int64_t rows)
{
    int64_t count = gemm->batch * rows * gemm->k;
    struct exact_operand operand = {allocate(matrix.dtype, count), test_malloc((size_t)count * sizeof *operand.lines)};
    for (int64_t i = 0; i < count; i++) {
        struct exact_place place = {side, i / gemm->k, i % gemm->k, gemm->k, false};
        struct scalar value = {.re = exact->value(place, format_of(matrix.dtype))};
        place.is_imaginary = true;
        value.im = dtype_is_complex(matrix.dtype) ? exact->value(place, format_of(matrix.dtype)) : 0;
        operand.lines[i] = value.re + value.im * I;
        dtype_store(matrix.dtype, operand.blob->data,
                    place.line / rows * matrix.batch_stride + place.line % rows * matrix.row_stride +
                        place.p * matrix.col_stride,
                    value);
    }
    return operand;
}

/* Doubles hold these sums exactly. */
static int64_t count_inexact(const struct gemm *gemm, const double complex *a, const double complex *b,
                             const struct blob *out)
{
    int64_t inexact = 0;
    for (int64_t i = 0; i < gemm->batch * gemm->m * gemm->n; i++) {
        const double complex *row = a + i / gemm->n * gemm->k;
        const double complex *col = b + (i / gemm->n / gemm->m * gemm->n + i % gemm->n) * gemm->k;
        double complex sum = 0;
        for (int64_t p = 0; p < gemm->k; p++)
            sum += row[p] * col[p];
        struct scalar got = dtype_load(gemm->out.dtype, out->data, i);
        inexact += got.re != creal(sum) || got.im != cimag(sum);
    }
    return inexact;
}

static bool is_exact(const struct subject *subject, const struct gemm *gemm, const struct exact_case *exact, int a_side)
{
    struct exact_operand a = make_operand(exact, a_side, gemm, gemm->a, gemm->m);
    struct exact_operand b = make_operand(exact, !a_side, gemm, matrix_transposed(gemm->b), gemm->n);
    struct blob *out = allocate(gemm->out.dtype, gemm->batch * gemm->m * gemm->n);
    struct direct_run direct = {
        .recipe = subject->recipe, .gemm = gemm, .blobs = {[DENSE_A] = a.blob, [DENSE_B] = b.blob, [DENSE_OUT] = out}};
    struct error err;
    if (!direct_run(subject->device, &direct, &err))
        fail_msg("%s", err.detail);
    int64_t inexact = direct.status == PLAN_STATUS_OK ? count_inexact(gemm, a.lines, b.lines, out) : 0;
    bool may_decline = direct.status == PLAN_STATUS_NEEDS_IEEE && !exact->suits_any_recipe;
    bool is_right = direct.status == PLAN_STATUS_OK ? inexact == 0 : may_decline;
    if (!is_right)
        print_error("%s, side %d in a, %s by %s, m %d k %d: status %d, %d inexact\n", exact->name, a_side,
                    dtype_name(gemm->a.dtype), dtype_name(gemm->b.dtype), (int)gemm->m, (int)gemm->k, direct.status,
                    (int)inexact);
    test_free(a.lines), test_free(b.lines);
    blob_release(a.blob), blob_release(b.blob), blob_release(out);
    return is_right;
}

/* False if the recipe does not take the layout with this precision. */
static bool lay_out(struct gemm *gemm, const struct subject *subject, const struct layout *layout,
                    enum precision precision)
{
    const struct recipe *recipe = subject->recipe;
    if ((layout->a_half || layout->b_half) && !(recipe->reads_halves && subject->dtype == DTYPE_F32))
        return false;
    *gemm =
        gemm_dense(subject->dtype, dtype_accumulator(subject->dtype), layout->shape, layout->trans_a, layout->trans_b);
    gemm->a.dtype = layout->a_half ? layout->a_half : gemm->dtype;
    gemm->b.dtype = layout->b_half ? layout->b_half : gemm->dtype;
    gemm->method = (struct method){.family = recipe->kernel.family, .precision = precision};
    return isfinite(recipe->estimate_s(recipe, gemm, device_caps(subject->device)));
}

bool has_own_arithmetic(const struct subject *subject)
{
    struct gemm gemm;
    for (size_t i = 0; i < COUNT_OF(layouts) && !dtype_is_integer(subject->dtype); i++)
        if (lay_out(&gemm, subject, &layouts[i], PRECISION_FULL))
            return subject->recipe->kernel.family == FAMILY_TENSOR ||
                   !lay_out(&gemm, subject, &layouts[i], PRECISION_IEEE);
    return false;
}

void test_exact_cases(void **state)
{
    const struct subject *subject = *state;
    int failures = 0;
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        struct gemm gemm;
        if (!lay_out(&gemm, subject, &layouts[i], PRECISION_FULL))
            continue;
        for (const struct exact_case *exact = exact_cases; exact->name; exact++)
            failures += !is_exact(subject, &gemm, exact, 0) + !is_exact(subject, &gemm, exact, 1);
    }
    assert_int_equal(failures, 0);
}
