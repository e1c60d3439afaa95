/* What the recipes built on kernels/portable/tile.clh share: operand layouts, a cost model, and the launch. */
#pragma once

#include "recipes/recipe.h"

#define DTYPES_4_BYTE_SUMS                                                                                             \
    (DTYPE_BIT(DTYPE_F16) | DTYPE_BIT(DTYPE_BF16) | DTYPE_BIT(DTYPE_F32) | DTYPE_BIT(DTYPE_I8) | DTYPE_BIT(DTYPE_I32))

/* An operand as lines along k: the rows of a, or the columns of b. */
struct lines {
    struct matrix matrix; /* count x length */
    int64_t count, length;
    int64_t matrices; /* the batch, or 1 for an operand that is broadcast along it */
    bool along_k;     /* its stride along k is the smaller of the two */
};

struct lines lines_of_a(const struct gemm *gemm);
struct lines lines_of_b(const struct gemm *gemm);

/* Whether the elements are contiguous in the direction given and the other steps are multiples of `multiple`. */
bool lines_are_aligned(const struct lines *lines, bool along_k, int64_t multiple);

/* What a product must read of a and b. */
double gemm_operands_bytes(const struct gemm *gemm);

/* The memory-bound time for a, b and out. Operands that fit the cache are taken to be there from the last job. */
double gemm_memory_s(const struct gemm *gemm, const struct device_caps *caps);

/* How a kernel covers a product, and what it costs. */
struct tiling {
    const char *path, *kernel;
    int64_t tile_m, tile_n, tile_k;
    int64_t items, registers; /* of a work-group, and of each item */
    int64_t local_bytes;      /* of a work-group; zero where registers run out first */
    double flops_per_s;       /* of the whole device, on full tiles */
    double step_s;            /* the latency of one step of tile_k, even on an idle device */
    double tile_s;            /* the latency of a tile's prologue and epilogue */
    bool keeps_k_whole;
    bool reduces; /* the kernel takes REDUCE_PARAMS, and does its own split-K reduction */
};

/* Split-K divides k among several work-groups, so that a product with few tiles still fills a device. The partial sums
   go to scratch, and a second launch or the same kernel adds them in a fixed order, so bits never depend on timing. */
struct schedule {
    int64_t groups, splits, k_per_split;
    double estimate_s;
};

/* Chooses the fastest number of splits of k. The estimate is infinite if there are too many tiles for one launch. */
struct schedule tiling_schedule(const struct tiling *tiling, const struct gemm *gemm, const struct device_caps *caps);

bool tiling_fits_device(int64_t items, int64_t local_bytes, const struct device_caps *caps);

/* Appends the kernel's launch, and for split-K the reduction's, unless the kernel `reduces` by itself. Returns the
   first, with TILING_PARAMS and any REDUCE_PARAMS passed. `options` are the kernel's own build options. */
struct launch *tiling_launch(const struct tiling *tiling, const struct gemm *gemm, const struct device_caps *caps,
                             const char *options, struct plan *plan);

/* Whether the kernel can reduce by itself, with nvidia/reduce.clh. Plain OpenCL orders no writes between groups. */
bool split_k_can_reduce(const struct device_caps *caps);

/* Passes REDUCE_PARAMS. `tiles` counts each split of a tile, and each has tile_bytes of sums. */
void split_k_launch_scratch(struct launch *launch, int64_t tiles, int64_t splits, int64_t tile_bytes,
                            struct plan *plan);

/* The time that reducing in the kernel adds after the last tile. */
double split_k_reduce_s(int64_t splits, int64_t tile_bytes);

/* RUN in the kernels: how many sums fill 16 bytes. */
int64_t tiling_run_length(enum dtype dtype);

/* The ceiling without matrix units, counting a multiply-add of any type as two operations. */
double tiling_peak_flops_per_s(enum dtype dtype, const struct device_caps *caps);
