/* Reads a contraction's loops as the batch, m, n and k of a gemm. */
#pragma once

#include "plan/builder.h"

/* out[outer] = activation(alpha * sum over inner of a * b + beta * c), with out dense in the order of outer. */
struct contraction {
    struct place places[TENSOR_COUNT];
    struct loops outer, inner;
    struct scalar alpha, beta;
    enum activation activation;
    bool keeps_batch; /* the first outer axis must not become rows or columns */
};

struct matrix_fit {
    bool fits;            /* every tensor's strides read as a batch of matrices */
    bool fits_as_batches; /* they do not, but would if outer rows and columns counted as a batch */
    bool is_scattered;    /* an operand lies along neither its rows nor its columns */
    bool is_interleaved;  /* so badly that it must be copied: its matrices share cache lines, too many to keep */
    bool is_narrow;       /* m, n or k is too short to fill a recipe's tiles */
};

/* Whether neither operand changes along it. */
static inline bool axis_is_broadcast(const struct axis *axis)
{
    return axis->strides[TENSOR_A] == 0 && axis->strides[TENSOR_B] == 0;
}

/* The pass out = activation(alpha * a + beta * c). Callers point its x at the sums, once they have computed those. */
struct elementwise epilogue_of(const struct contraction *contraction);

struct matrix_fit matrix_fit_of(const struct contraction *contraction);

/* Copies the tensors that do not fit, and with `copies_scattered` those operands too. */
bool build_as_matrices(struct builder *builder, const struct contraction *contraction, bool as_batches,
                       bool copies_scattered, struct error *err);
