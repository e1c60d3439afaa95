/* A CPU kernel's compile-time parameters, and the cache blocking that follows from them. */
#pragma once

#include "cpu/constants.clh"
#include "recipes/recipe.h"

enum vector_kernel { VECTOR_PACKED, VECTOR_PANELS, VECTOR_ROWS, VECTOR_DOTS, VECTOR_SMALL };

enum { VECTOR_MIN_WORKSPACE_BYTES = 32 << 10 };

struct vector_build {
    enum vector_kernel kernel;
    int multiplier; /* BY_LANES or another of its kind */
    int vector_bytes;
    int width;      /* sums in a vector */
    int parts;      /* real numbers in an element */
    int word_depth; /* elements along k that one multiplication takes */
    int tile_rows, tile_vectors;
    int workspace_bytes;
    int strip_rows;  /* of a, packed together if its columns are dense: whole tiles, whole squares, a cache line of sums
                      */
    int strip_depth; /* words in a packed row of a */
};

struct vector_build vector_build(enum vector_kernel kernel, int multiplier, enum dtype dtype,
                                 const struct device_caps *caps);

int64_t vector_tile_cols(const struct vector_build *build);

/* The rows of a panel that hold this much of k, padding included. */
int64_t vector_panel_rows(const struct vector_build *build, int64_t depth);

/* The size of one matrix of b as panels. */
int64_t vector_panels_bytes(const struct vector_build *build, const struct gemm *gemm);

/* The cache block in which a share is computed. Its depth decides the result's bits, so the batch has no say in it. */
struct gemm_shape vector_block(const struct vector_build *build, struct gemm_shape share);
