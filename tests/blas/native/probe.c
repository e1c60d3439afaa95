/* Uses a BLAS only if it finds one. */
#include <dlfcn.h>
#include <stddef.h>

#include "dgemm.h"

#ifdef WEAK
#pragma weak dgemm_
#define FOUND dgemm_
#else
#define FOUND dlsym(dlopen(NULL, RTLD_NOW), "dgemm_")
#endif

int main(void)
{
    gemm_function *gemm = FOUND;
    return gemm && dot_by(gemm, (double[]){2, 3}, (double[]){5, 7}) != 31;
}
