/* A library that prints its BLAS's answer while crowd.c loads it. */
#include <stdio.h>

#include "dgemm.h"

void release_threads(void);

__attribute__((constructor)) static void print_answer(void)
{
    release_threads();
    printf("%d ", (int)dot_by(dgemm_, (double[]){0, 0}, (double[]){0, 0}));
}
