/* How a search fills in a struct problem: its outer axes are the queries and the rows, and its inner one their width.
 */
#pragma once

#include "graph/problem.h"

#define SEARCH_QUERIES OPERAND_A
#define SEARCH_ROWS OPERAND_B
#define SEARCH_MASK OPERAND_C

/* Its own options. */
enum { SEARCH_METRIC };

/* As in the kernels. */
enum metric { METRIC_DOT, METRIC_COSINE, METRIC_L2 };

static inline enum metric search_metric_of(const struct problem *problem)
{
    return (enum metric)problem->own[SEARCH_METRIC].integer;
}

/* An operation's `lower`. */
int search_lower(const struct step *step, struct problem *problem, struct error *err);

/* With the strides of the operands along each. */
struct search_axes {
    struct axis queries, rows, width;
};

struct search_axes search_axes_of(const struct problem *problem);
