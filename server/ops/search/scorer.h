/* What the files that plan a search share: its operands, its buffers, and launches over its rows. */
#pragma once

#include "ops/search/plan.h"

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

/* A kernel that runs over a range of rows, in as many launches as keep each within a slice. */
struct row_sweep {
    const char *kernel;
    int64_t count, row_bytes;
    bool by_teams;       /* on a GPU, a row takes GPU_TEAM_ITEMS work-items instead of one */
    int fills;           /* the derived buffer that it writes, or NO_BUFFER */
    double arithmetic_s; /* compute time for each row, beyond the time to read it */
};

/* Appends the launch for the next slice's rows, and moves *first past them. The caller adds its other arguments. */
struct launch *launch_rows(struct builder *builder, const struct scorer *scorer, int program,
                           const struct row_sweep *sweep, int64_t *first);

/* Passes ROWS_PARAMS of kernels/search/rows.clh, starting at row `first`. */
void launch_vectors(struct launch *launch, const struct matrix *matrix, int64_t first, int64_t width);

/* Sets the scorer's row_terms and longest, as its metric, margin and mask need them. */
void scorer_prepare_rows(struct builder *builder, struct scorer *scorer);
