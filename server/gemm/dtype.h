/* Element types, their promotion, and single values. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* kernels/types.clh repeats the numbers of the computable types. */
enum dtype {
    DTYPE_NONE,
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_F32,
    DTYPE_F64,
    DTYPE_C64,
    DTYPE_C128,
    DTYPE_I8,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_COMPUTABLE_END,
    /* These arrive in requests and are converted before a device sees them. */
    DTYPE_BOOL = DTYPE_COMPUTABLE_END,
    DTYPE_I16,
    DTYPE_U8,
    DTYPE_U16,
    DTYPE_U32,
    DTYPE_U64,
    DTYPE_END
};

#define DTYPE_BIT(dtype) (1U << (dtype))
#define DTYPES_ALL (DTYPE_BIT(DTYPE_COMPUTABLE_END) - DTYPE_BIT(DTYPE_F16))

/* One value of any type. */
struct scalar {
    double re, im;
    int64_t integer; /* exact, where is_integer; re then holds it rounded */
    bool is_integer;
};

static inline struct scalar scalar_from_integer(int64_t value)
{
    return (struct scalar){.re = (double)value, .integer = value, .is_integer = true};
}

static inline bool scalar_is_zero(struct scalar value)
{
    return value.re == 0 && value.im == 0;
}

const char *dtype_name(enum dtype dtype); /* "f32" */
size_t dtype_size(enum dtype dtype);
bool dtype_is_complex(enum dtype dtype);
bool dtype_is_integer(enum dtype dtype);

/* What sums are kept in: f32 for the halves, i32 for i8, otherwise the type itself. */
enum dtype dtype_accumulator(enum dtype dtype);

/* Reads element `index`. */
struct scalar dtype_load(enum dtype dtype, const void *data, int64_t index);

/* Writes element `index` of a computable type, rounding to nearest. False if the value has no place in it:
   a fraction or an out-of-range value for an integer type, an imaginary part for a real one. */
bool dtype_store(enum dtype dtype, void *data, int64_t index, struct scalar value);
