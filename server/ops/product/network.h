/* A step as an einsum sees it: factors whose axes have labels, and an extent for each label. */
#pragma once

#include "graph/problem.h"
#include "ops/product/labels.h"

struct factor {
    struct access access;
    bool is_partial; /* the result of a pair, and not an operand */
    /* The labels that it has with an extent other than 1, each once. Its strides are zero if it is never read. */
    int rank;
    uint8_t labels[PROBLEM_MAX_AXES];
    int64_t strides[PROBLEM_MAX_AXES];
    uint64_t label_set;
};

struct network {
    const struct step *step;
    int factor_count;
    struct factor factors[MAX_FACTORS];
    struct access c;
    struct scalar alpha; /* zero where a sum is empty */
    int64_t extents[LABEL_COUNT];
    struct term output;
    struct view result; /* before top_k; no blob */
};

/* A factor after any transposition; borrowed. As in NumPy, a vector is its own transpose. */
struct view factor_view(const struct step *step, int factor);

/* For messages, such as "transposed a (2, 3)". */
struct description {
    char text[sizeof(struct shape_text) + 16];
};

struct description describe_factor(const struct step *step, int factor);

/* Checks the step's shapes against the labels. Safe for any extents. */
bool network_build(const struct step *step, const struct labelling *labelling, struct network *network,
                   struct error *err);

uint64_t network_output_labels(const struct network *network);

/* Zero for a label that it lacks. */
int64_t factor_stride(const struct factor *factor, int label);

static inline uint64_t label_bit(int label)
{
    return (uint64_t)1 << label;
}
