/* What the files that plan a search share: its operands, its buffers, and launches over its rows. */
#pragma once

#include "ops/search/shapes.h"
#include "ops/selection/selection.h"

/* Of kernels/search/, screen_kernel is quantize.cl and screen.cl, and search_kernel the rest. dtype is the rows'. */
extern const struct kernel search_kernel, screen_kernel;

enum scoring {
    SCORING_AUTO,
    SCORING_DIRECT,  /* no gemm: score_directly reads each row as it is stored */
    SCORING_WIDE,    /* a product in the scores' type */
    SCORING_NARROW,  /* a product of halves, which both the queries and the rows are */
    SCORING_SCREENED /* a product of 8-bit copies finds the few rows that need scoring directly */
};

struct search_operands {
    struct matrix queries, rows; /* one vector in each row */
    /* Each has a row for a query and a column for a row of b, or stride 0. An absent one has DTYPE_NONE. */
    struct matrix mask, labels, label, threshold;
    int64_t query_count, row_count, width;
    int64_t first_row, end_row; /* that are searched */
    enum metric metric;
    enum dtype score_dtype;
};

/* How a search computes its scores. Buffers that it does not need are NO_BUFFER. */
struct scorer {
    const struct search_operands *operands;
    enum scoring scoring;
    enum dtype dtype, product_dtype;
    bool converts_rows, is_sifted;
    double margin; /* bounds a product's error, relative to |query| |row|, where that matters: for l2 */
    int64_t pitch; /* of prepared queries and converted rows */
    int program, row_terms, quantized, status;
    int wide, narrow, query_terms, floors, starts; /* for the current block of queries */
};

int64_t search_row_bytes(const struct search_operands *operands);

/* A sweep over `count` rows, each of which moves row_bytes. On a GPU, team_items work-items share a row. */
struct sweep sweep_rows(const struct builder *builder, int program, const char *kernel, int64_t count,
                        int64_t row_bytes, int team_items);

/* ROWS_PARAMS of kernels/search/rows.clh, starting at row `first`. */
#define ROWS_ARGS(rows, first, width)                                                                                  \
    ARG_BUFFER((rows).buffer), ARG_LONG((rows).offset + (first) * (rows).row_stride), ARG_LONG((rows).row_stride),     \
        ARG_LONG((rows).col_stride), ARG_LONG(width)

/* FILTER_PARAMS of kernels/search/search.cl, starting at that query and row. */
#define FILTER_ARGS(filter, query, row)                                                                                \
    ARG_BUFFER((filter).buffer),                                                                                       \
        ARG_LONG((filter).offset + (query) * (filter).row_stride + (row) * (filter).col_stride),                       \
        ARG_LONG((filter).row_stride), ARG_LONG((filter).col_stride),                                                  \
        ARG_INT((filter).dtype ? dtype_size((filter).dtype) : 0)

/* Sets the scorer's row_terms, if its metric needs them. */
void scorer_measure_rows(struct builder *builder, struct scorer *scorer);

/* How many words of eligibility bits each span of the tile has; zero if it is not filtered. */
int eligible_count(const struct selection *selection, const struct tile *tile);

/* Fills selection->eligible, for a filtered search. */
void mark_eligible(struct builder *builder, const struct selection *selection, const struct tile *tile);

/* Runs a tile's gemm, sifted or not. */
bool scorer_multiply(struct builder *builder, const struct selection *selection, const struct tile *tile,
                     const struct gemm *gemm, struct error *err);
