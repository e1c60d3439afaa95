#include "support/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/random.h"

const struct type_info types[TYPE_COUNT] = {
    [F16] = {"f16", "<f2", 2, 11, -13, false, F32},  [BF16] = {"bf16", "<V2", 2, 8, -125, false, F32},
    [F32] = {"f32", "<f4", 4, 24, -125, false, F32}, [F64] = {"f64", "<f8", 8, 53, -1021, false, F64},
    [C64] = {"c64", "<c8", 8, 24, -125, true, C64},  [C128] = {"c128", "<c16", 16, 53, -1021, true, C128},
    [I8] = {"i8", "|i1", 1, 0, 0, false, I32},       [I32] = {"i32", "<i4", 4, 0, 0, false, I32},
    [I64] = {"i64", "<i8", 8, 0, 0, false, I64},
};

enum type type_named(const char *name)
{
    for (enum type type = 0; name && type < TYPE_COUNT; type++) {
        if (strcmp(types[type].name, name) == 0)
            return type;
    }
    fail_with("no type is named %s", name ? name : "(nothing)");
}

bool type_is_integer(enum type type)
{
    return types[type].precision_bits == 0;
}

char *shape_list(struct shape shape)
{
    char *result = text("%s", "");
    for (int axis = 0; axis < shape.rank; axis++)
        result = text("%s%s%" PRId64, result, axis ? "," : "", shape.extents[axis]);
    return result;
}

/* A 16-bit float is a sign, a biased exponent, and precision_bits - 1 bits of fraction. */
static double decode_half(const struct type_info *type, unsigned bits)
{
    unsigned one = 1U << (type->precision_bits - 1), fraction = bits % one, exponent = (bits & 0x7FFF) / one;
    int scale = type->min_exponent - type->precision_bits;
    double size = exponent ? ldexp(one + fraction, scale + (int)exponent - 1) : ldexp(fraction, scale);
    if (exponent == 0x7FFF / one)
        size = fraction ? NAN : INFINITY;
    return bits & 0x8000 ? -size : size;
}

static uint16_t encode_half(const struct type_info *type, double value)
{
    unsigned one = 1U << (type->precision_bits - 1), infinity = 0x7FFF / one * one;
    if (isnan(value))
        return (uint16_t)(infinity + one / 2);
    int exponent = type->min_exponent;
    if (isfinite(value) && fabs(value) >= ldexp(0.5, type->min_exponent))
        frexp(value, &exponent);
    /* The leading bit of the significand carries into the exponent field. */
    double significand = rint(ldexp(fabs(value), type->precision_bits - exponent));
    double bits = fmin((exponent - type->min_exponent) * (double)one + significand, infinity);
    return (uint16_t)((unsigned)bits | (signbit(value) ? 0x8000 : 0));
}

wide tensor_get(const struct tensor *tensor, int64_t index)
{
    const void *data = tensor->bytes.data;
    switch (tensor->type) {
    case F32:
        return ((const float *)data)[index];
    case F64:
        return ((const double *)data)[index];
    case C64:
        return ((const float complex *)data)[index];
    case C128:
        return ((const double complex *)data)[index];
    case I8:
        return ((const int8_t *)data)[index];
    case I32:
        return ((const int32_t *)data)[index];
    case I64:
        return (long double)((const int64_t *)data)[index];
    default:
        return decode_half(&types[tensor->type], ((const uint16_t *)data)[index]);
    }
}

void tensor_set(struct tensor *tensor, int64_t index, wide value)
{
    void *data = tensor->bytes.data;
    if (tensor->type == F32)
        ((float *)data)[index] = (float)creall(value);
    else if (tensor->type == F64)
        ((double *)data)[index] = (double)creall(value);
    else if (tensor->type == C64)
        ((float complex *)data)[index] = (float complex)value;
    else if (tensor->type == C128)
        ((double complex *)data)[index] = (double complex)value;
    else if (tensor->type == I8)
        ((int8_t *)data)[index] = (int8_t)(int64_t)creall(value);
    else if (tensor->type == I32)
        ((int32_t *)data)[index] = (int32_t)(int64_t)creall(value);
    else if (tensor->type == I64)
        ((int64_t *)data)[index] = (int64_t)creall(value);
    else
        ((uint16_t *)data)[index] = encode_half(&types[tensor->type], (double)creall(value));
}

struct tensor *tensor_zeros(enum type type, struct shape shape)
{
    struct tensor *tensor = arena_allocate(sizeof *tensor);
    *tensor = (struct tensor){.type = type, .shape = shape, .count = 1};
    for (int axis = 0; axis < shape.rank; axis++)
        tensor->count *= shape.extents[axis];
    tensor->bytes.size = (size_t)tensor->count * types[type].size_bytes;
    tensor->bytes.data = arena_allocate(tensor->bytes.size);
    return tensor;
}

struct tensor *tensor_filled(enum type type, struct shape shape, wide value)
{
    struct tensor *tensor = tensor_zeros(type, shape);
    if (tensor->count > 0)
        tensor_set(tensor, 0, value);
    for (size_t i = types[type].size_bytes; i < tensor->bytes.size; i++)
        tensor->bytes.data[i] = tensor->bytes.data[i - types[type].size_bytes];
    return tensor;
}

struct tensor *tensor_random(enum type type, struct shape shape, uint64_t *seed)
{
    struct tensor *tensor = tensor_zeros(type, shape);
    for (int64_t i = 0; i < tensor->count; i++) {
        long double real = type_is_integer(type) ? (long double)(int64_t)random_next(seed) : random_signed_unit(seed);
        tensor_set(tensor, i, types[type].is_complex ? real + random_signed_unit(seed) * I : real);
    }
    return tensor;
}

int64_t random_between(uint64_t *seed, int64_t least, int64_t most)
{
    return least + (int64_t)(random_next(seed) % (uint64_t)(most - least + 1));
}

struct tensor *tensor_converted(const struct tensor *tensor, enum type type)
{
    struct tensor *result = tensor_zeros(type, tensor->shape);
    for (int64_t i = 0; i < tensor->count; i++)
        tensor_set(result, i, tensor_get(tensor, i));
    return result;
}

static _Noreturn void fail_element(const struct tensor *tensor, int64_t index, wide expected)
{
    wide actual = tensor_get(tensor, index);
    fail_with("element %" PRId64 " of %s (%s) is %.20Lg%+Lgi, not %.20Lg%+Lgi", index, types[tensor->type].name,
              shape_list(tensor->shape), creall(actual), cimagl(actual), creall(expected), cimagl(expected));
}

void expect_same_tensor(const struct tensor *actual, const struct tensor *expected)
{
    if (actual->type != expected->type || strcmp(shape_list(actual->shape), shape_list(expected->shape)) != 0)
        fail_with("got %s (%s), not %s (%s)", types[actual->type].name, shape_list(actual->shape),
                  types[expected->type].name, shape_list(expected->shape));
    size_t size = types[actual->type].size_bytes;
    for (int64_t i = 0; i < actual->count; i++) {
        if (memcmp(actual->bytes.data + i * size, expected->bytes.data + i * size, size) != 0)
            fail_element(actual, i, tensor_get(expected, i));
    }
}

void expect_all(const struct tensor *tensor, wide value)
{
    for (int64_t i = 0; i < tensor->count; i++) {
        if (tensor_get(tensor, i) != value)
            fail_element(tensor, i, value);
    }
}
