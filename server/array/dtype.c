/* The table of element types, their promotion, and reading and writing single values. */
#include "array/dtype.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

enum kind { KIND_REAL, KIND_COMPLEX, KIND_SIGNED, KIND_UNSIGNED };

static const struct {
    const char *name, *numpy_name;
    size_t size;
    enum kind kind;
} types[DTYPE_END] = {
    [DTYPE_NONE] = {"none", "none", 0, KIND_REAL},           [DTYPE_F16] = {"f16", "float16", 2, KIND_REAL},
    [DTYPE_BF16] = {"bf16", "bfloat16", 2, KIND_REAL},       [DTYPE_F32] = {"f32", "float32", 4, KIND_REAL},
    [DTYPE_F64] = {"f64", "float64", 8, KIND_REAL},          [DTYPE_C64] = {"c64", "complex64", 8, KIND_COMPLEX},
    [DTYPE_C128] = {"c128", "complex128", 16, KIND_COMPLEX}, [DTYPE_I8] = {"i8", "int8", 1, KIND_SIGNED},
    [DTYPE_I32] = {"i32", "int32", 4, KIND_SIGNED},          [DTYPE_I64] = {"i64", "int64", 8, KIND_SIGNED},
    [DTYPE_BOOL] = {"bool", "bool", 1, KIND_UNSIGNED},       [DTYPE_I16] = {"i16", "int16", 2, KIND_SIGNED},
    [DTYPE_U8] = {"u8", "uint8", 1, KIND_UNSIGNED},          [DTYPE_U16] = {"u16", "uint16", 2, KIND_UNSIGNED},
    [DTYPE_U32] = {"u32", "uint32", 4, KIND_UNSIGNED},       [DTYPE_U64] = {"u64", "uint64", 8, KIND_UNSIGNED},
};

const char *dtype_name(enum dtype dtype)
{
    return types[dtype].name;
}

size_t dtype_size(enum dtype dtype)
{
    return types[dtype].size;
}

bool dtype_is_complex(enum dtype dtype)
{
    return types[dtype].kind == KIND_COMPLEX;
}

bool dtype_is_integer(enum dtype dtype)
{
    return types[dtype].kind == KIND_SIGNED || types[dtype].kind == KIND_UNSIGNED;
}

bool dtype_is_half(enum dtype dtype)
{
    return dtype == DTYPE_F16 || dtype == DTYPE_BF16;
}

bool dtype_is_unsigned(enum dtype dtype)
{
    return types[dtype].kind == KIND_UNSIGNED;
}

bool dtype_is_computable(enum dtype dtype)
{
    return dtype != DTYPE_NONE && dtype < DTYPE_COMPUTABLE_END;
}

enum dtype dtype_from_text(struct text name)
{
    for (enum dtype dtype = DTYPE_F16; dtype < DTYPE_END; dtype++)
        if (text_is_word(name, types[dtype].name) || text_is_word(name, types[dtype].numpy_name))
            return dtype;
    return DTYPE_NONE;
}

/* The size of the narrowest signed integer that holds every value of an integer type. */
static size_t signed_size(enum dtype dtype)
{
    return types[dtype].size * (types[dtype].kind == KIND_UNSIGNED ? 2 : 1);
}

/* The size of the floating-point type to which NumPy promotes this type, or each part of a complex one. */
static size_t real_size(enum dtype dtype)
{
    if (dtype_is_integer(dtype))
        return types[dtype].size * 2;
    if (dtype == DTYPE_BF16)
        return sizeof(float);
    return types[dtype].size / (dtype_is_complex(dtype) ? 2 : 1);
}

enum dtype dtype_promote(enum dtype a, enum dtype b)
{
    if (a == b && dtype_is_computable(a))
        return a;
    if (dtype_is_integer(a) && dtype_is_integer(b)) {
        bool is_signed = types[a].kind == KIND_SIGNED || types[b].kind == KIND_SIGNED;
        size_t size = signed_size(a) > signed_size(b) ? signed_size(a) : signed_size(b);
        return is_signed && size == sizeof(int32_t) ? DTYPE_I32 : DTYPE_I64;
    }
    size_t size = real_size(a) > real_size(b) ? real_size(a) : real_size(b);
    if (dtype_is_complex(a) || dtype_is_complex(b))
        return size <= sizeof(float) ? DTYPE_C64 : DTYPE_C128;
    if (size < sizeof(float))
        return DTYPE_F16;
    return size == sizeof(float) ? DTYPE_F32 : DTYPE_F64;
}

enum dtype dtype_accumulator(enum dtype dtype)
{
    if (dtype_is_half(dtype))
        return DTYPE_F32;
    return dtype == DTYPE_I8 ? DTYPE_I32 : dtype;
}

static float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

float f16_to_float(uint16_t bits)
{
    uint32_t exponent = bits >> 10 & 0x1FU;
    uint32_t fraction = bits & 0x3FFU;
    uint32_t sign = (bits & 0x8000U) << 16;
    if (exponent == 0)
        return (float)fraction * (sign ? -0x1p-24F : 0x1p-24F);
    return float_from_bits(sign | (exponent == 0x1F ? 0xFF : exponent + 112) << 23 | fraction << 13);
}

float bf16_to_float(uint16_t bits)
{
    return float_from_bits((uint32_t)bits << 16);
}

/* Rounds to nearest even, into a 16-bit IEEE-style format that has this many fraction bits. */
static inline uint16_t narrow_double(double value, int fraction_bits)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint64_t sign = bits >> 48 & 0x8000U;
    uint64_t infinity = 0x7FFFU >> fraction_bits << fraction_bits;
    if (isnan(value))
        return (uint16_t)(sign | infinity | 1U << (fraction_bits - 1));

    int exponent = (int)(bits >> 52 & 0x7FF) - 1023 + (1 << (14 - fraction_bits)) - 1;
    int dropped = 52 - fraction_bits + (exponent < 1 ? 1 - exponent : 0);
    if (dropped > 53)
        return (uint16_t)sign;
    uint64_t significand = (bits & 0xFFFFFFFFFFFFFU) | UINT64_C(1) << 52;
    uint64_t rounded = (significand + (UINT64_C(1) << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
    /* The significand's leading one, and any carry out of it, add to the exponent. */
    uint64_t magnitude = rounded + (exponent < 1 ? 0 : (uint64_t)(exponent - 1) << fraction_bits);
    return (uint16_t)(sign | (magnitude < infinity ? magnitude : infinity));
}

uint16_t f16_from_double(double value)
{
    return narrow_double(value, 10);
}

uint16_t bf16_from_double(double value)
{
    return narrow_double(value, 7);
}

double integer_for_narrowing(uint64_t magnitude)
{
    const uint64_t low_bits = 0x7FF;
    if (magnitude >> 53 && magnitude & low_bits)
        magnitude = (magnitude & ~low_bits) | (low_bits + 1);
    return (double)magnitude;
}

static struct scalar real_scalar(double value)
{
    return (struct scalar){.re = value};
}

struct scalar dtype_load(enum dtype dtype, const void *data, int64_t index)
{
    switch (dtype) {
    case DTYPE_F16:
        return real_scalar(f16_to_float(((const uint16_t *)data)[index]));
    case DTYPE_BF16:
        return real_scalar(bf16_to_float(((const uint16_t *)data)[index]));
    case DTYPE_F32:
        return real_scalar(((const float *)data)[index]);
    case DTYPE_F64:
        return real_scalar(((const double *)data)[index]);
    case DTYPE_C64:
        return (struct scalar){.re = ((const float *)data)[2 * index], .im = ((const float *)data)[2 * index + 1]};
    case DTYPE_C128:
        return (struct scalar){.re = ((const double *)data)[2 * index], .im = ((const double *)data)[2 * index + 1]};
    case DTYPE_I8:
        return scalar_from_integer(((const int8_t *)data)[index]);
    case DTYPE_I16:
        return scalar_from_integer(((const int16_t *)data)[index]);
    case DTYPE_I32:
        return scalar_from_integer(((const int32_t *)data)[index]);
    case DTYPE_I64:
        return scalar_from_integer(((const int64_t *)data)[index]);
    case DTYPE_BOOL:
        return scalar_from_integer(((const uint8_t *)data)[index] != 0);
    case DTYPE_U8:
        return scalar_from_integer(((const uint8_t *)data)[index]);
    case DTYPE_U16:
        return scalar_from_integer(((const uint16_t *)data)[index]);
    case DTYPE_U32:
        return scalar_from_integer(((const uint32_t *)data)[index]);
    case DTYPE_U64: {
        uint64_t value = ((const uint64_t *)data)[index];
        return value <= INT64_MAX ? scalar_from_integer((int64_t)value) : real_scalar((double)value);
    }
    default:
        return real_scalar(0);
    }
}

static bool store_integer(enum dtype dtype, void *data, int64_t index, struct scalar value)
{
    if (!value.is_integer && !(value.re >= -0x1p63 && value.re < 0x1p63 && value.re == trunc(value.re)))
        return false;
    int64_t integer = value.is_integer ? value.integer : (int64_t)value.re;
    size_t size = types[dtype].size;
    int value_bits = dtype == DTYPE_BOOL ? 1 : (int)size * 8 - (types[dtype].kind == KIND_SIGNED);
    int64_t largest = value_bits >= 63 ? INT64_MAX : (INT64_C(1) << value_bits) - 1;
    if (integer > largest || integer < (types[dtype].kind == KIND_SIGNED ? -largest - 1 : 0))
        return false;
    if (size == sizeof(uint64_t))
        ((uint64_t *)data)[index] = (uint64_t)integer;
    else if (size == sizeof(uint32_t))
        ((uint32_t *)data)[index] = (uint32_t)integer;
    else if (size == sizeof(uint16_t))
        ((uint16_t *)data)[index] = (uint16_t)integer;
    else
        ((uint8_t *)data)[index] = (uint8_t)integer;
    return true;
}

/* The real part, as a double from which a narrower type rounds as it would from the exact value. */
static double real_for_narrowing(struct scalar value)
{
    if (!value.is_integer)
        return value.re;
    uint64_t bits = (uint64_t)value.integer;
    return value.integer < 0 ? -integer_for_narrowing(-bits) : integer_for_narrowing(bits);
}

bool dtype_store(enum dtype dtype, void *data, int64_t index, struct scalar value)
{
    if (value.im != 0 && !dtype_is_complex(dtype))
        return false;
    switch (dtype) {
    case DTYPE_F16:
        ((uint16_t *)data)[index] = f16_from_double(real_for_narrowing(value));
        return true;
    case DTYPE_BF16:
        ((uint16_t *)data)[index] = bf16_from_double(real_for_narrowing(value));
        return true;
    case DTYPE_F32:
        ((float *)data)[index] = (float)real_for_narrowing(value);
        return true;
    case DTYPE_F64:
        ((double *)data)[index] = value.re;
        return true;
    case DTYPE_C64:
        ((float *)data)[2 * index] = (float)real_for_narrowing(value);
        ((float *)data)[2 * index + 1] = (float)value.im;
        return true;
    case DTYPE_C128:
        ((double *)data)[2 * index] = value.re;
        ((double *)data)[2 * index + 1] = value.im;
        return true;
    default:
        return store_integer(dtype, data, index, value);
    }
}

bool dtype_holds(enum dtype dtype, struct scalar value)
{
    _Alignas(double) char element[DTYPE_MAX_BYTES];
    return dtype_store(dtype, element, 0, value);
}

struct scalar dtype_round(enum dtype dtype, struct scalar value)
{
    _Alignas(double) char element[DTYPE_MAX_BYTES];
    return dtype_store(dtype, element, 0, value) ? dtype_load(dtype, element, 0) : value;
}

bool dtype_holds_all(enum dtype dtype, enum dtype other)
{
    if (dtype_is_integer(dtype))
        return dtype_is_integer(other) && dtype_size(other) <= dtype_size(dtype);
    return dtype_is_complex(dtype) || !dtype_is_complex(other);
}

struct scalar_text scalar_text(struct scalar value)
{
    struct scalar_text result = {{0}};
    char *at = result.text;
    if (value.im != 0) {
        *at++ = '(';
        at = number_print_double(at, value.re);
        if (!signbit(value.im))
            *at++ = '+';
        at = number_print_double(at, value.im);
        *at++ = 'j';
        *at = ')';
    } else if (value.is_integer) {
        number_print_integer(at, value.integer);
    } else if (isfinite(value.re) && fabs(value.re) >= 0x1p53) { /* its last digits may not be those that were sent */
        snprintf(at, sizeof result.text, "about %.6g", value.re);
    } else {
        number_print_double(at, value.re);
    }
    return result;
}
