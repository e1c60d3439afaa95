/* The host's reference: it recomputes any part of a problem, as a batch of matrix products. Side 0 is a, 1 is b. */
#pragma once

#include "check/bound.h"
#include "check/sheet.h"
#include "check/verification.h"

/* A factor's two directions: its lines (a's rows or b's columns), and the terms of the sum (k). */
enum { LINES, TERMS };

struct reference {
    const struct problem *problem;
    const atomic_bool *is_stopped;
    enum arithmetic arithmetic;
    struct bound bound;
    bool is_elementwise; /* nothing is summed. The result is then one row, and the factors' TERMS run along it */
    struct sheet factors[2];
    struct sheet addend, result; /* a's lines by b's lines. The addend is c */
    struct axes batch, lines[2];
    int64_t matrix;            /* the current one of the batch */
    struct sheet unsummed[2];  /* a factor with axes that only it has, as in "ijx,jk->ik": elements by those axes */
    struct strip *own_sums[2]; /* that factor summed over those axes, which factors[] then reads */
};

/* Some lines of one factor. */
struct reference_lines {
    int side, count;
    int64_t at[BAND_STRIPS];
};

static inline int64_t reference_line_count(const struct reference *reference, int side)
{
    return reference->result.directions[side].size;
}

static inline int64_t reference_depth(const struct reference *reference)
{
    return axes_size(&reference->problem->inner);
}

void reference_init(struct reference *reference, const struct verification *verification);

/* How many strips it uses at the start of the workspace. */
int64_t reference_workspace_strips(const struct reference *reference);

/* Selects a matrix of the batch. It must be called before any function below. */
void reference_select_matrix(struct reference *reference, int64_t matrix);

/* Multiplies each of `lines` by one strip of the other factor's lines, from `first` on. alpha is not applied. */
void reference_multiply(const struct reference *reference, const struct reference_lines *lines, int64_t first,
                        struct strip products[BAND_STRIPS]);

/* The same for one element. */
struct bounded reference_product(const struct reference *reference, int64_t row, int64_t column);

/* The element's place in the result. */
int64_t reference_index(const struct reference *reference, int64_t row, int64_t column);

/* What the element at that place should be. It selects the element's matrix. */
struct expectation reference_expect(struct reference *reference, int64_t index);

/* A verification_failed unless the element in that row and column, with this product, is within the bound. */
bool reference_judge(const struct reference *reference, const int64_t at[2], struct bounded product,
                     struct bounded addend, struct bounded found, struct error *err);

/* Likewise for every element that these lines contribute to. */
bool reference_judge_lines(const struct reference *reference, const struct reference_lines *lines, struct error *err);

/* Likewise for the whole matrix. */
bool reference_judge_matrix(const struct reference *reference, struct error *err);
