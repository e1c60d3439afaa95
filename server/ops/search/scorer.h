/* What the files that plan a search share: its operands, its buffers, and launches over its rows. */
#pragma once

#include "ops/search/plan.h"

struct search_operands {
    struct matrix queries, rows; /* a row of each is a vector */
    struct matrix mask;          /* has a row for each of the rows; of no type if absent */
    int64_t query_count, row_count, width;
    enum metric metric;
    enum dtype score_dtype;
};

/* A buffer that this search does without is NO_BUFFER. */
struct scorer {
    const struct search_operands *operands;
    enum scoring scoring;
    enum dtype dtype, product_dtype;
    bool rounds_queries, converts_rows;
    double margin; /* the most by which a product is off, over |query| |row|; zero if products are the scores */
    int64_t pitch; /* of prepared queries and converted rows */
    int program, row_terms, longest;
    int wide, narrow, query_terms, query_steps, centre; /* for the present block */
};

int64_t search_row_bytes(const struct search_operands *operands);

/* A kernel over rows. */
struct row_sweep {
    const char *kernel;
    int64_t count, row_bytes;
    bool by_teams;
    int fills;           /* a derived buffer, or NO_BUFFER */
    double arithmetic_s; /* for each row, where that is not hidden behind reading it */
};

/* Appends the launch for the next slice's rows, and moves *first past them. The caller adds its other arguments. */
struct launch *launch_rows(struct builder *builder, const struct scorer *scorer, int program,
                           const struct row_sweep *sweep, int64_t *first);

/* ROWS_PARAMS in the kernels. */
void launch_vectors(struct launch *launch, const struct matrix *matrix, int64_t first, int64_t width);

/* Sets the scorer's row_terms and longest, as its metric, margin and mask need them. */
void scorer_prepare_rows(struct builder *builder, struct scorer *scorer);
