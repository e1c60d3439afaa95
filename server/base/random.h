/* A small seeded generator (SplitMix64) for test data and check vectors. Not for secrets. */
#pragma once

#include <stdint.h>

static inline uint64_t random_next(uint64_t *state)
{
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

/* Uniform in [-1, 1). */
static inline double random_signed_unit(uint64_t *state)
{
    return (double)(random_next(state) >> 11) * 0x1p-52 - 1;
}
