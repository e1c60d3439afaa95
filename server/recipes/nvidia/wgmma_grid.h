/* What the recipes for Hopper's wgmma share: tiles, their spread over the device, and the launch that multiplies. */
#pragma once

#include "recipes/recipe.h"

/* A recipe's params. */
struct wgmma_tile {
    int rows, cols;
};

/* How a kernel advances along k, for one tile. */
struct wgmma_pace {
    int64_t part_multiple; /* k may be cut at multiples of this */
    int64_t step_k;
    double products;                         /* the work of a step, in 16-bit products that are 64 deep */
    bool a_splits_sectors, b_splits_sectors; /* the operand's lines do not all begin on 32 bytes */
};

struct wgmma_grid {
    int64_t parts, part_k; /* the cut along k */
    int64_t groups;
    int64_t tiles, tile_bytes; /* counting each part of a tile; the room for its sums */
    double estimate_s;
};

bool wgmma_supports(const struct kernel *kernel, const struct device_caps *caps, enum dtype dtype);

/* Cuts k where that fills the device sooner. The estimate covers the product and the adding of its parts. */
struct wgmma_grid wgmma_choose_grid(const struct gemm *gemm, const struct wgmma_tile *tile,
                                    const struct wgmma_pace *pace, const struct device_caps *caps);

/* Starts the launch of `kernel`, which takes its operands first. */
struct launch *wgmma_launch_begin(const char *path, const char *kernel, const char *options, const struct gemm *gemm,
                                  const struct wgmma_tile *tile, struct plan *plan);

/* Adds OUTPUT_PARAMS, EXTENT_PARAMS and GATHER_PARAMS, and the groups. */
void wgmma_launch_end(struct launch *launch, const struct gemm *gemm, const struct wgmma_grid *grid, struct plan *plan);
