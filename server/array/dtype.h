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
    /* A request may hold the types from here on, but they are converted before a device sees them. */
    DTYPE_BOOL = DTYPE_COMPUTABLE_END,
    DTYPE_I16,
    DTYPE_U8,
    DTYPE_U16,
    DTYPE_U32,
    DTYPE_U64,
    DTYPE_END
};

enum { DTYPE_MAX_BYTES = 16 };

#define DTYPE_BIT(dtype) (1U << (dtype))
#define DTYPES_ALL (DTYPE_BIT(DTYPE_COMPUTABLE_END) - DTYPE_BIT(DTYPE_F16))

/* One value of any type. */
struct scalar {
    double re, im;
    int64_t integer; /* if is_integer, the exact value; `re` then holds it rounded */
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

/* Takes our name or NumPy's ("f32", "float32"), in any letter case. Returns DTYPE_NONE for an unknown one. */
enum dtype dtype_from_text(struct text name);

/* The computable type in which two operands are multiplied: NumPy's rules, with the API's exceptions. */
enum dtype dtype_promote(enum dtype a, enum dtype b);

/* The type that sums are accumulated in: f32 for f16 and bf16, i32 for i8, and otherwise the type itself. */
enum dtype dtype_accumulator(enum dtype dtype);

/* Reads element `index`. */
struct scalar dtype_load(enum dtype dtype, const void *data, int64_t index);

/* Writes element `index`, rounding to nearest. Returns false if the type cannot hold the value: a fraction or an
   out-of-range value for an integer type, or an imaginary part for a real type. */
bool dtype_store(enum dtype dtype, void *data, int64_t index, struct scalar value);

/* Whether dtype_store() would succeed. */
bool dtype_holds(enum dtype dtype, struct scalar value);

/* The value as an element of the type would read back. One that the type cannot hold is returned as it is. */
struct scalar dtype_round(enum dtype dtype, struct scalar value);

/* Whether dtype_store() would succeed for every value of the other type. Both types must be computable. */
bool dtype_holds_all(enum dtype dtype, enum dtype other);

/* Conversions to and from the bit patterns of the 16-bit types. Narrowing rounds once, to nearest even. */
float f16_to_float(uint16_t bits);
float bf16_to_float(uint16_t bits);
uint16_t f16_from_double(double value);
uint16_t bf16_from_double(double value);

/* Gives a double that rounds to f32, f16 or bf16 as the exact integer would. A plain cast would round twice. */
double integer_for_narrowing(uint64_t magnitude);

/* Prints "7", "0.5" or "(1+2j)" for a message. scalar_text(x).text is valid until the end of the statement. */
struct scalar_text {
    char text[64];
};
struct scalar_text scalar_text(struct scalar value);
