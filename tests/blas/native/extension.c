#include "dgemm.h"

int which_blas(void)
{
    return (int)dot_by(dgemm_, (double[]){0, 0}, (double[]){0, 0});
}
