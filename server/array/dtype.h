/* Element types, their promotion, and single values. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct text; /* base/text.h */

/* kernels/common/types.clh repeats the numbers of the computable types. */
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
bool dtype_is_integer(enum dtype dtype); /* booleans too */
bool dtype_is_half(enum dtype dtype);
bool dtype_is_unsigned(enum dtype dtype); /* booleans too */
bool dtype_is_computable(enum dtype dtype);

/* From our name or NumPy's ("f32", "float32"), in any letter case; DTYPE_NONE for an unknown one. */
enum dtype dtype_from_text(struct text name);

/* The computable type in which two operands are multiplied: NumPy's rules, with the API's exceptions. */
enum dtype dtype_promote(enum dtype a, enum dtype b);

/* What sums are kept in: f32 for the halves, i32 for i8, otherwise the type itself. */
enum dtype dtype_accumulator(enum dtype dtype);

/* Reads element `index`. */
struct scalar dtype_load(enum dtype dtype, const void *data, int64_t index);

/* Writes element `index`, rounding to nearest. False if the value has no place in it:
   a fraction or an out-of-range value for an integer type, an imaginary part for a real one. */
bool dtype_store(enum dtype dtype, void *data, int64_t index, struct scalar value);

/* Whether dtype_store() would succeed. */
bool dtype_holds(enum dtype dtype, struct scalar value);

/* Whether it would for every value of another type. Both are computable. */
bool dtype_holds_all(enum dtype dtype, enum dtype other);

/* The two 16-bit types as bits. Narrowing rounds once, to nearest even. */
float f16_to_float(uint16_t bits);
float bf16_to_float(uint16_t bits);
uint16_t f16_from_double(double value);
uint16_t bf16_from_double(double value);

/* A double that rounds to f32 or a half as the integer itself would, where a plain cast would round twice. */
double integer_for_narrowing(uint64_t magnitude);

/* For messages: "7", "0.5" or "(1+2j)". Lives to the end of the calling statement when used as scalar_text(x).text. */
struct scalar_text {
    char text[64];
};
struct scalar_text scalar_text(struct scalar value);
