/* Plans kernels/nvidia/wgmma_sift.cl: a product that writes only what selection may need. */
#pragma once

#include "recipes/recipe.h"

/* The bits of a variant, each of which is a program. */
enum { WGMMA_SIFT_TALL = 1, WGMMA_SIFT_B_ACROSS = 2 };

/* How a search turns products into scores. Zeroed, they are the scores: buffer 0 is a plan's empty one. */
struct sift_terms {
    int metric; /* an enum metric */
    int row_terms, query_terms;
    int eligible, eligible_count; /* as for eligible_bits() in kernels/search/ranking.clh */
    int status;
};

/* A tile's columns, which are those of the gemm's whole batch, and the buffers of ops/selection/selection.h. */
struct sieve {
    int64_t first_col, cols;
    int maxima, thresholds;
    struct sift_terms terms;
};

/* Whatever its type, gemm->out is written as f32, rounded to that type. Its rows must be whole spans. A gemm of i8 must
 * be that of a screen, and gives i32. */
bool wgmma_can_sift(const struct gemm *gemm, const struct device_caps *caps);
double wgmma_sift_estimate_s(const struct gemm *gemm, const struct device_caps *caps);
void wgmma_sift(const struct gemm *gemm, const struct sieve *sieve, const struct device_caps *caps, struct plan *plan);

/* Multiples of this many columns give every multiprocessor the same work. */
int64_t wgmma_sift_cols_per_round(int64_t rows, const struct device_caps *caps);

int wgmma_sift_variant(const struct gemm *gemm);
