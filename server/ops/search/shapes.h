/* A search as a struct problem: the outer axes are the queries and the rows, and the inner axis is their width. */
#pragma once

#include "graph/problem.h"
#include "search/constants.clh"

#define SEARCH_QUERIES OPERAND_A
#define SEARCH_ROWS OPERAND_B
#define SEARCH_MASK OPERAND_C

/* Indices into a step's `own` options. */
enum { SEARCH_METRIC, SEARCH_RAW_M };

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
