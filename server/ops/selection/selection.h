/* Top-k selection in bounded memory: queries go in blocks, and a block's scores are computed and consumed a tile at a
   time. docs/search.md has the method. For a product's top_k, each line along the result's last axis is a query. */
#pragma once

#include "plan/builder.h"
#include "recipes/nvidia/wgmma_sift.h"

/* sift_kernel is a Hopper gemm that "sifts": it writes only the spans of scores that reach their query's threshold. Its
   self-test is a search, so ops/search/ defines it. */
extern const struct kernel top_k_kernel, sift_kernel;

/* In i8, the variant of a use of sift_kernel also holds the type of the rows that were quantized. */
enum { SIFT_ROWS_SHIFT = 8 };

/* A queries x cols block of scores, row-major. `pitch` is cols, rounded up to the grain if sifted or screened. */
struct tile {
    int64_t first_query, queries, first_col, cols;
    struct place scores;
    int64_t pitch;
    int64_t index, cols_done; /* of the block's tiles; the second counts this one too */
};

struct selection;
typedef bool tile_scorer(struct builder *builder, const struct selection *selection, const struct tile *tile,
                         struct error *err);

struct selection {
    int64_t queries, length, top_k;
    int64_t first_col;          /* of the `length` columns; a multiple of CHUNK_ROWS */
    struct place best, indices; /* dense, with top_k for each query. Scores have the type of `best` */
    bool negates;               /* the reply has the scores with their signs changed */
    bool is_sifted;             /* `score` calls selection_sift() */
    bool has_maxima;            /* `score` finds the spans' maxima with a kernel of its own */

    /* The scratch that `score` needs for each query of a block and each column of a tile. It limits their sizes. */
    int64_t query_bytes, col_bytes;
    int64_t most_tile_cols; /* for tests, which need several tiles of little data; otherwise zero */
    /* For a search: the rows' type, and the time to rescore one row, or zero if the tile's scores are exact. */
    enum dtype rows_dtype;
    double rescoring_ns;
    /* Above zero if the tile is screened: the share of rows that it pays to rescore. With more, the plan gives up. */
    double survivor_share;
    bool is_filtered; /* `score` fills the buffer `eligible` */

    /* Returns how many queries the block takes, from 1 to `most`. If NULL, blocks take the most. */
    int64_t (*begin_block)(struct builder *builder, void *context, int64_t first_query, int64_t most);
    tile_scorer *score;
    /* Passes SEARCH_PARAMS, for a search. */
    void (*add_search_arguments)(struct launch *launch, const struct selection *selection, const struct tile *tile);
    void *context;

    /* Set by build_selection(). */
    int64_t block_queries, tile_cols, first_tile_cols, spare, capacity, bucket_count;
    int program, scores, maxima, lists, pools, spare_pools, thresholds, counts, eligible;
};

bool build_selection(struct builder *builder, struct selection *selection, struct error *err);

/* Merges the reply for later columns, whose indices count from its first_col, into that for the earlier ones. */
void selection_merge(struct builder *builder, const struct selection *earlier, const struct selection *later);

/* Plans a tile with its operation's `plan`, and merges any top_k into that of the earlier tiles. */
bool selection_plan_tile(struct builder *builder, const struct problem_tile *tile, bool negates, struct error *err);

/* Whether sift_kernel can run this gemm of all queries by all columns, and it is large enough to gain by that. */
bool selection_can_sift(const struct builder *builder, const struct gemm *gemm);

/* Computes one tile from gemm->a and gemm->b with sift_kernel. */
void selection_sift(struct builder *builder, const struct selection *selection, const struct tile *tile,
                    const struct gemm *gemm, struct sift_terms terms);

/* Passes TILE_PARAMS and SEARCH_PARAMS of kernels/search/line.clh. */
void launch_tile(struct launch *launch, const struct selection *selection, const struct tile *tile);

/* The size of the work-groups in kernels/search/. Those of keep_best may be half or twice that. */
int selection_group_items(const struct device_caps *caps);
