/* A search as a struct problem: the outer axes are the queries and all the rows of b, and the inner axis is their
   width. The other operands are filters, whose elements begin at the first row that is searched. */
#pragma once

#include "graph/problem.h"
#include "search/constants.clh"

#define SEARCH_QUERIES OPERAND_A
#define SEARCH_ROWS OPERAND_B
#define SEARCH_MASK OPERAND_C
#define SEARCH_LABELS ((enum operand)(OPERAND_C + 1))
#define SEARCH_LABEL ((enum operand)(OPERAND_C + 2))
#define SEARCH_THRESHOLD ((enum operand)(OPERAND_C + 3))

/* Indices into a step's `own` options; and into a problem's, where the rows to search are known. */
enum { SEARCH_METRIC, SEARCH_RAW_M, SEARCH_SLICE };
enum { SEARCH_FIRST_ROW = SEARCH_METRIC + 1, SEARCH_END_ROW };

static inline enum metric search_metric_of(const struct problem *problem)
{
    return (enum metric)problem->own[SEARCH_METRIC].integer;
}

/* An operation's `lower`. */
int search_lower(const struct step *step, struct problem *problem, struct error *err);

/* An operation's `forget_rows`. */
int64_t search_forget_rows(struct problem *problem);

/* With the strides of the queries and the rows along each. */
struct search_axes {
    struct axis queries, rows, width;
    int64_t first_row, end_row; /* that are searched */
};

struct search_axes search_axes_of(const struct problem *problem);
