/* Row-major arrays of every type that the daemon computes in. Shares no code with the daemon's own. */
#pragma once

#include <complex.h>
#include <stdbool.h>
#include <stdint.h>

#include "support/arena.h"

enum type { F16, BF16, F32, F64, C64, C128, I8, I32, I64, TYPE_COUNT };
enum { MAX_RANK = 8 };

struct type_info {
    const char *name;  /* "f32" */
    const char *descr; /* in .npy: "<f4" */
    size_t size_bytes;
    int precision_bits; /* of the significand; zero for an integer */
    int min_exponent;   /* of a normal number, as frexp() counts */
    bool is_complex;
    enum type accumulator;
};

extern const struct type_info types[TYPE_COUNT];

struct shape {
    int rank;
    int64_t extents[MAX_RANK];
};

#define SHAPE(...) ((struct shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define SCALAR_SHAPE ((struct shape){0})

struct tensor {
    enum type type;
    struct shape shape;
    int64_t count;
    struct bytes bytes;
};

/* Holds any element exactly, 64-bit integers too. */
typedef long double complex wide;

enum type type_named(const char *name);
bool type_is_integer(enum type type);
char *shape_list(struct shape shape); /* "2,3" */

struct tensor *tensor_zeros(enum type type, struct shape shape);
struct tensor *tensor_filled(enum type type, struct shape shape, wide value);

/* Floats are uniform in [-1, 1), and integers over their whole range. */
struct tensor *tensor_random(enum type type, struct shape shape, uint64_t *seed);
int64_t random_between(uint64_t *seed, int64_t least, int64_t most);

struct tensor *tensor_converted(const struct tensor *tensor, enum type type);

wide tensor_get(const struct tensor *tensor, int64_t index);
void tensor_set(struct tensor *tensor, int64_t index, wide value); /* rounds to nearest */

/* The same type, shape and bits. */
void expect_same_tensor(const struct tensor *actual, const struct tensor *expected);
void expect_all(const struct tensor *tensor, wide value);
