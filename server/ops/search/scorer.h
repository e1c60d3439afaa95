/* What the files that plan a search share: its operands, its buffers, and launches over its rows. */
#pragma once

#include "ops/search/shapes.h"
#include "plan/builder.h"

/* screen_kernel is kernels/search/screen.cl, and search_kernel the rest of that folder. Their dtype is the rows'. */
extern const struct kernel search_kernel, screen_kernel;

enum scoring {
    SCORING_AUTO,
    SCORING_DIRECT,  /* no gemm: score_directly reads each row as it is stored */
    SCORING_WIDE,    /* a product in the scores' type */
    SCORING_NARROW,  /* a product of halves. Queries of another type are rounded, and then it only screens the rows */
    SCORING_SCREENED /* on a CPU, a product of 16-bit integers screens the rows */
};

struct search_operands {
    struct matrix queries, rows; /* one vector in each row */
    struct matrix mask;          /* row_count x 1; its dtype is DTYPE_NONE if there is no mask */
    int64_t query_count, row_count, width;
    enum metric metric;
    enum dtype score_dtype;
};

/* How a search computes its scores. Buffers that it does not need are NO_BUFFER. */
struct scorer {
    const struct search_operands *operands;
    enum scoring scoring;
    enum dtype dtype, product_dtype;
    bool rounds_queries, converts_rows;
    double margin; /* bounds a product's error, relative to |query| |row|. Zero if no row needs rescoring */
    int64_t pitch; /* of prepared queries and converted rows */
    int program, row_terms, longest;
    int wide, narrow, query_terms, query_steps, centre; /* for the current block of queries */
};

int64_t search_row_bytes(const struct search_operands *operands);

/* A sweep over `count` rows, each of which moves row_bytes. On a GPU, team_items work-items share a row. */
struct sweep sweep_rows(const struct builder *builder, int program, const char *kernel, int64_t count,
                        int64_t row_bytes, int team_items);

/* Passes ROWS_PARAMS of kernels/search/rows.clh, starting at row `first`. */
void launch_vectors(struct launch *launch, const struct matrix *matrix, int64_t first, int64_t width);

/* Sets the scorer's row_terms and longest, as its metric, margin and mask need them. */
void scorer_prepare_rows(struct builder *builder, struct scorer *scorer);
