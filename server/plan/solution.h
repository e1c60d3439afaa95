/* A plan with what a device must know to trust and schedule it. Unchanging once made, so jobs share it. */
#pragma once

#include <stdatomic.h>

#include "recipes/nvidia/wgmma_sift.h"

/* The kernels that belong to no recipe. */
enum routine {
    ROUTINE_ELEMENTWISE,
    ROUTINE_CONVERT,
    ROUTINE_TOP_K,
    ROUTINE_SEARCH,
    /* The rest are shortcuts, for which a plain product can stand in. */
    ROUTINE_SCREEN,
    ROUTINE_SIFT, /* and one more for each further variant */
    ROUTINE_COUNT = ROUTINE_SIFT + WGMMA_SIFT_VARIANTS
};

const char *routine_name(enum routine routine); /* "elementwise" */

struct solution {
    atomic_int references;
    struct plan plan;
    unsigned
        routine_dtypes[ROUTINE_COUNT]; /* the DTYPE_BITs of what each routine writes, or of the rows that it searches */
    /* Enough of the plan's gemms to show each recipe in each variant, and to account for each of their programs. */
    struct product {
        int recipe;       /* its number */
        struct gemm gemm; /* its first block */
        int first_program, end_program;
    } * products;
    int product_count;
    const struct recipe *last_recipe; /* NULL if nothing is multiplied */
    bool is_plain;                    /* one recipe's launches, in one slice, are the whole plan */
    double estimate_s;                /* once the device has the derived buffers */
    atomic_uint ready_on;             /* the serial number of the device's self-tests when they last covered it */
};

/* With one reference. */
struct solution *solution_create(void);
struct solution *solution_retain(struct solution *solution);
void solution_release(struct solution *solution);

/* After a recipe's launches: notes the gemm if it is new in any way. */
void solution_note_product(struct solution *solution, int recipe, const struct gemm *gemm, int first_program);

/* The host memory that it takes. */
int64_t solution_bytes(const struct solution *solution);
