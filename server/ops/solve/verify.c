/* Checks the residual of a solve, or that factors multiply back to a. Both sides of the equation are applied to one
   random vector, which takes time in proportion to the operands. */
#include <complex.h>
#include <float.h>
#include <math.h>

#include "base/random.h"
#include "ops/solve/system.h"

typedef long double complex wide;

struct host_matrix {
    const struct verification *verification;
    const void *data;
    struct access access;
    int64_t rows, cols, row_stride, col_stride;
};

/* out = matrix @ in, reading only what the assumption says. Returns the infinity norm, which is infinite for NaN. */
static long double apply(struct host_matrix matrix, enum assumption part, bool is_unit, const wide *in, wide *out)
{
    long double norm = 0;
    for (int64_t row = 0; row < matrix.rows && !stop_is_set(matrix.verification->is_stopped); row++) {
        int64_t end = part == ASSUME_LOWER ? min_i64(row + 1, matrix.cols) : matrix.cols;
        long double size = 0;
        out[row] = 0;
        for (int64_t col = part == ASSUME_UPPER ? row : 0; col < end; col++) {
            bool mirrors = part == ASSUME_POSITIVE && col > row, is_real = part == ASSUME_POSITIVE && col == row;
            int64_t index = (mirrors ? col : row) * matrix.row_stride + (mirrors ? row : col) * matrix.col_stride;
            struct scalar value = dtype_load(matrix.access.dtype, matrix.data, matrix.access.offset + index);
            value = is_unit && col == row ? scalar_from_integer(1) : value;
            value.im = is_real ? 0 : matrix.access.conj != mirrors ? -value.im : value.im;
            out[row] += (value.re + I * value.im) * in[col];
            size += fabsl(value.re) + fabsl(value.im);
        }
        norm = isnan(size) ? INFINITY : fmaxl(norm, size);
    }
    return stop_is_set(matrix.verification->is_stopped) ? INFINITY : norm;
}

static struct host_matrix operand_at(const struct verification *verification, enum operand operand, int64_t index)
{
    const struct problem *problem = verification->problem;
    const struct axis *axes = operand == OPERAND_A ? problem->a_only.at : problem->b_only.at;
    struct access access = problem->operands[operand];
    for (int i = problem->outer.count - 1; i >= 0; index /= problem->outer.at[i--].extent)
        access.offset += index % problem->outer.at[i].extent * problem->outer.at[i].strides[operand];
    return (struct host_matrix){verification,
                                verification->operands[operand],
                                access,
                                axes[0].extent,
                                axes[1].extent,
                                axes[0].strides[operand],
                                axes[1].strides[operand]};
}

int64_t verify_system_workspace_bytes(const struct problem *problem)
{
    struct system system = system_of(problem);
    int64_t length = max_i64(system.rows, system.result_cols);
    return problem->operands[OPERAND_A].is_read ? saturating_mul(length, 4 * sizeof(wide)) : 0;
}

static bool verify_matrix(const struct verification *verification, int64_t index, struct error *err)
{
    const struct problem *problem = verification->problem;
    const struct system system = system_of(problem);
    int64_t length = verify_system_workspace_bytes(problem) / (4 * (int64_t)sizeof(wide));
    int64_t rows = system.rows, cols = system.result_cols, steps = min_i64(rows, system.cols);
    wide *random = verification->workspace, *partial = random + length, *given = partial + length;
    wide *computed = given + length;
    struct access access = {.dtype = problem->dtype, .offset = index * rows * cols};
    struct host_matrix result = {verification, verification->result, access, rows, cols, cols, 1};
    struct host_matrix a = operand_at(verification, OPERAND_A, index);
    uint64_t seed = verification->seed + (uint64_t)index;
    for (int64_t i = 0; i < length; i++)
        random[i] = (long double)random_next(&seed) * 0x1p-63L - 1;
    long double a_norm, b_norm = 0, x_norm = 1;
    if (system.solves) {
        b_norm = apply(operand_at(verification, OPERAND_B, index), ASSUME_GENERAL, false, random, given);
        x_norm = apply(result, ASSUME_GENERAL, false, random, partial);
        a_norm = apply(a, system.assumption, system.has_unit_diagonal, partial, computed);
    } else {
        bool is_lu = system.assumption == ASSUME_GENERAL;
        access.conj = true;
        struct host_matrix adjoint = {verification, verification->result, access, cols, cols, 1, cols};
        apply(is_lu ? result : adjoint, ASSUME_UPPER, false, random, partial);
        apply(result, is_lu ? ASSUME_LOWER : ASSUME_GENERAL, is_lu, partial, computed);
        a_norm = apply(a, system.assumption, false, random, given);
        for (int64_t row = 0; is_lu && row < steps; row++) {
            int64_t pivot = min_i64(max_i64(verification->indices[index * steps + row], 0), rows - 1);
            wide swapped = given[row];
            given[row] = given[pivot];
            given[pivot] = swapped;
        }
    }
    bool is_single = problem->dtype == DTYPE_F32 || problem->dtype == DTYPE_C64;
    long double underflow = (a_norm + 1) * cols * (is_single ? FLT_MIN : DBL_MIN);
    long double bound = (steps + 32) * (a_norm * x_norm * (is_single ? FLT_EPSILON : DBL_EPSILON) + underflow);
    /* Nothing is promised for operands that are not finite. */
    for (int64_t row = 0; row < rows && isfinite(a_norm + b_norm); row++)
        if (!(cabsl(given[row] - computed[row]) <= bound && isfinite(bound)))
            return error_set(err, ERROR_VERIFICATION_FAILED, "row %lld of matrix %lld has a residual of %Lg, over %Lg",
                             (long long)row, (long long)index, cabsl(given[row] - computed[row]), bound);
    return true;
}

bool verify_system(const struct verification *verification, struct error *err)
{
    const struct problem *problem = verification->problem;
    for (int64_t index = 0; problem->operands[OPERAND_A].is_read && index < axes_size(&problem->outer); index++)
        if (!verify_matrix(verification, index, err))
            return false;
    return true;
}
