/* A model of the cycles and memory traffic of the CPU kernels. */
#pragma once

#include "recipes/cpu/vector_build.h"

/* One core running one kernel on one gemm. */
struct vector_model {
    const struct vector_build *build;
    const struct gemm *gemm;
    int units;
    double cycle_s, byte_s;
    double multiply_cycles; /* to multiply and add a vector of words */
};

struct vector_model vector_model(const struct vector_build *build, const struct gemm *gemm,
                                 const struct device_caps *caps);

/* The time for one core to compute this much of one product. */
double vector_product_s(const struct vector_model *model, struct gemm_shape size);

/* The time for one core to pack one matrix of b into panels. */
double vector_fill_s(const struct vector_model *model);
