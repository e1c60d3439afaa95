#include "recipes/nvidia/split.h"

#include "base/arith.h"
#include "recipes/nvidia/realign.h"

bool split_is_allowed(const struct gemm *gemm)
{
    return gemm->method.precision != PRECISION_IEEE && (gemm->k >= SPLIT_MIN_K || gemm->method.family == FAMILY_TENSOR);
}

/* The kernels take the number of matrices in place of a batch stride. */
static struct matrix split_operand(const struct gemm *gemm, const struct lines *lines, int bundle, bool suits_turing,
                                   struct plan *plan)
{
    int64_t band_lines = BLOCK_LINES / (gemm->dtype == DTYPE_C64 ? 2 : 1), along = divide_up(gemm->k, BLOCK_K);
    int64_t bands = saturating_mul(divide_up(lines->count, band_lines), lines->matrices);
    int buffer = plan_derive_matrix(plan, &lines->matrix,
                                    (struct derived_shape){lines->matrices, lines->count, gemm->k, band_lines},
                                    saturating_mul(bands, BAND_BYTES(along)), "two f16 terms in blocks, bundles of %d",
                                    gemm->dtype == DTYPE_C64 ? bundle : 1);
    int program =
        plan_program(plan, "kernels/nvidia/split_pack.cl", "-DDTYPE=%d -DTURING=%d", gemm->dtype, suits_turing);
    struct launch *launch = plan_launch_filling(plan, buffer, program, "split_blocks");
    launch_groups(launch, saturating_mul(bands, along), 32LL * SPLIT_WARPS);
    launch->row_map = (struct row_map){band_lines, along, 1};
    LAUNCH_ARGS(launch, ARG_LONG(0), ARG_LONG(launch->groups[0]), MATRIX_ARGS(lines->matrix), ARG_BUFFER(buffer),
                ARG_BUFFER(plan_status_buffer(plan)), ARG_INT(lines->count), ARG_INT(gemm->k), ARG_INT(bundle));
    return (struct matrix){buffer, gemm->dtype, .batch_stride = lines->matrices, .conj = lines->matrix.conj};
}

/* A complex a and b are laid out apart. */
static bool splits_once(const struct gemm *gemm)
{
    return gemm->dtype == DTYPE_F32 && gemm_is_gram(gemm);
}

struct gemm split_operands(const struct gemm *gemm, int a_bundle, bool suits_turing, struct plan *plan)
{
    struct lines a = lines_of_a(gemm), b = lines_of_b(gemm);
    struct gemm split = *gemm;
    split.a = split_operand(gemm, &a, a_bundle, suits_turing, plan);
    split.b = splits_once(gemm) ? split.a : split_operand(gemm, &b, 1, suits_turing, plan);
    return split;
}

/* Splitting moves as many bytes as realigning does. */
double split_estimate_s(const struct gemm *gemm, const struct device_caps *caps)
{
    struct lines a = lines_of_a(gemm), b = lines_of_b(gemm);
    return realign_estimate_s(&a, caps) + (splits_once(gemm) ? 0 : realign_estimate_s(&b, caps)) + SPLIT_STATUS_S;
}
