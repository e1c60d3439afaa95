/* Random operands for a dense product, and probes: elements of its result that the host has computed as a check. */
#pragma once

#include "base/blob.h"
#include "check/bound.h"
#include "recipes/recipe.h"

enum { SAMPLE_MAX_PROBES = 4096 };

struct probe {
    int64_t index; /* in the result */
    struct expectation expected;
};

/* A buffer that only grows, on huge pages as the daemon's are. A zeroed one is empty. Release its blob when done. */
struct reserve {
    struct blob *blob;
    size_t capacity_bytes;
    size_t filled_bytes; /* how much of it holds random values of dtype */
    enum dtype dtype;
};

/* Gives the blob this size. */
bool reserve_resize(struct reserve *reserve, size_t size_bytes, struct error *err);

/* Zero it before its first use. It keeps its memory and its random values from one product to the next. */
struct sample {
    struct gemm gemm;
    struct blob *a, *b, *out; /* each has the size that gemm needs */
    struct reserve reserves[3];
    struct bound bound;
    int probe_count;
    struct probe probes[SAMPLE_MAX_PROBES];
};

/* `gemm` comes from gemm_dense(), with any precision and any types of operand. */
bool sample_prepare(struct sample *sample, const struct gemm *gemm, struct error *err);
void sample_release(struct sample *sample);

/* Computes the probes again, after a change to the operands. */
void sample_probe(struct sample *sample);

/* Fills out with a value that no product gives. */
void sample_poison(struct sample *sample);

/* Checks that no poison is left in `out`, and that the probed elements, which include the edges, are within the
   documented bound and no further off than rounding explains. Also gives their relative error, as a ratio of norms. */
bool sample_check(const struct sample *sample, const void *out, double *relative_error, struct error *err);
