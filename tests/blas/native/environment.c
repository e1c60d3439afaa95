/* Prints a product, and the flags that it leaves, in the floating-point environment that the argument names. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fenv.h>
#include <stdio.h>
#include <string.h>

#include "dgemm.h"

static const struct {
    const char *name;
    int rounding, traps;
    double a[2];
} modes[] = {
    {"nearest", FE_TONEAREST, 0, {1, 0x1p-60}},
    {"upward", FE_UPWARD, 0, {1, 0x1p-60}},
    {"downward", FE_DOWNWARD, 0, {1, -0x1p-60}},
    {"towardzero", FE_TOWARDZERO, 0, {-1, 0x1p-60}},
    {"traps", FE_TONEAREST, FE_ALL_EXCEPT & ~FE_INEXACT, {1, 0x1p-60}},
    {"exact", FE_TONEAREST, FE_ALL_EXCEPT, {1, 2}},
    {"overflow", FE_TONEAREST, FE_OVERFLOW, {1e308, 1e308}},
};

int main(int count, char **words)
{
    for (size_t i = 0; count == 2 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(words[1], modes[i].name) != 0)
            continue;
        fesetround(modes[i].rounding);
        feclearexcept(FE_ALL_EXCEPT);
        if (feenableexcept(modes[i].traps) < 0)
            puts("no traps");
        double product = dot_by(dgemm_, modes[i].a, (double[]){1, 1});
        printf("%a %d %d %d\n", product, fetestexcept(FE_ALL_EXCEPT), fegetexcept(), fegetround());
        return 0;
    }
    return 2;
}
