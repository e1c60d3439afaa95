/* Stretches of rows or of bytes. */
#pragma once

#include <stdint.h>

struct interval {
    int64_t first, end;
};

/* Zeroed, it is empty. Its owner frees `at`. */
struct intervals {
    struct interval *at;
    int count;
};

/* For qsort(), by their starts. */
static inline int interval_compare(const void *left, const void *right)
{
    const struct interval *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}
