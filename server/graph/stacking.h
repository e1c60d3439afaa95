/*
 * Stacks the graphs of several requests into one, so that the stored matrices which they share are read only once.
 *
 * Each graph is first described as some number of rows that all do the same work, such as the queries of a search. A
 * graph that cannot be cut into rows counts as a single one. Graphs whose rows are alike can be stacked, whatever their
 * row counts: every problem gets a new outermost axis that runs over all their rows.
 */
#pragma once

#include "graph/graph.h"

/* The elements of one value that a row uses. */
struct row_share {
    enum dtype dtype;
    int64_t first, count;      /* for the first row */
    int64_t stride;            /* from one row to the next; zero if all of a graph's rows use the same elements */
    bool is_factor;            /* some problem reads it as a or b, or as an operand that is_common */
    const struct blob *common; /* a stored matrix that every graph in a stack must use; otherwise NULL */
};

struct stacking {
    int64_t row_count;
    int64_t row_bytes;       /* the most that one row adds to a stack's values, those between steps included */
    int64_t input_row_bytes; /* the same for its inputs alone */
    int64_t common_bytes;    /* the size of the stored matrices that the members share */
    int problem_count, value_count;
    struct row_share *shares;  /* by value */
    struct problem problems[]; /* the work of one row */
};

/* Returns NULL if the graph cannot be stacked, or memory is short. `as_one_row` keeps it whole. Free the result. */
struct stacking *stacking_of(const struct graph *graph, bool as_one_row);

/* Whether the two can be in one stack. The top_k of their last steps may differ. */
bool stackings_match(const struct stacking *a, const struct stacking *b);

struct stack_member {
    const struct graph *graph;
    const struct stacking *stacking;
};

/* Fills a zeroed graph with the members' rows in order, padded to `row_count` by repeating the last, and copies their
   inputs into it. The graph has no steps. Fails as unsupported if an operation cannot run in this form. */
bool stack_gather(struct graph *stack, const struct stack_member *members, int member_count, int64_t row_count,
                  struct allocator *allocator, struct error *err);

/* Whether some row's own factor is all whole numbers and not all zero, as a selection or a count would be. The
   host never sees a factor that an earlier step computes, so any of those may be. */
bool stack_may_have_whole_row(const struct graph *stack, const struct stacking *model);

/* Copies a member's results, which begin at that row of the stack, into its own outputs. */
void stack_scatter(const struct graph *stack, const struct stack_member *member, int64_t first_row);
