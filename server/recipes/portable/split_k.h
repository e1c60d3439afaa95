/* Split-K divides k among several work-groups, so that a product with few tiles still fills a device. The partial sums
   go to scratch, and a second launch or the same kernel adds them in a fixed order, so bits never depend on timing. */
#pragma once

#include "recipes/recipe.h"

/* The gemm that produces the partial sums: alpha 1, beta 0, no activation, and an out in scratch, of the accumulator's
   type, with rows aligned to 16 bytes. Split s of product b belongs at batch index b * splits + s. */
struct gemm split_k_begin(const struct gemm *gemm, int64_t splits, struct plan *plan);

/* Appends the second launch, which adds the partial sums and applies gemm's epilogue. */
void split_k_end(const struct gemm *gemm, const struct gemm *partial, int64_t splits, const struct device_caps *caps,
                 struct plan *plan);

/* The cost of that: writing the partial sums, the launch, and reading them back. */
double split_k_estimate_s(const struct gemm *gemm, int64_t splits, const struct device_caps *caps);

/* Whether the kernel can reduce by itself, with nvidia/reduce.clh. OpenCL alone does not order writes between
   groups. */
bool split_k_can_reduce(const struct device_caps *caps);

/* Passes REDUCE_PARAMS. `tiles` counts each split of a tile, and each has tile_bytes of sums. */
void split_k_launch_scratch(struct launch *launch, int64_t tiles, int64_t splits, int64_t tile_bytes,
                            struct plan *plan);

/* The time that reducing in the kernel adds after the last tile. */
double split_k_reduce_s(int64_t splits, int64_t tile_bytes);
