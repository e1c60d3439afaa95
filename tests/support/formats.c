#include "support/formats.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char npy_magic[] = "\x93NUMPY";
static const char base64_digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
enum { NPY_PREFIX_BYTES = 10, NPY_ALIGNMENT = 64 };

struct bytes npy_assemble(int major_version, const char *header, struct bytes data)
{
    size_t size = strlen(header);
    unsigned char fields[] = {major_version, 0, size, size >> 8, size >> 16, size >> 24};
    return JOIN(bytes_of(npy_magic), bytes_copy(fields, major_version == 1 ? 4 : 6), bytes_of(header), data);
}

struct bytes npy_encode(const struct tensor *tensor)
{
    const char *header = text("{'descr': '%s', 'fortran_order': False, 'shape': (%s%s), }", types[tensor->type].descr,
                              shape_list(tensor->shape), tensor->shape.rank == 1 ? "," : "");
    int padding = NPY_ALIGNMENT - 1 - (int)(NPY_PREFIX_BYTES + strlen(header)) % NPY_ALIGNMENT;
    return npy_assemble(1, text("%s%*s\n", header, padding, ""), tensor->bytes);
}

/* Reads "2, 3" up to whatever else follows. */
static struct shape parse_shape(const char *source)
{
    struct shape shape = {0};
    for (char *end; shape.rank < MAX_RANK; source = end + strspn(end, ", ")) {
        shape.extents[shape.rank] = strtoll(source, &end, 10);
        if (end == source)
            break;
        shape.rank++;
    }
    return shape;
}

static struct tensor *take_tensor(enum type type, struct shape shape, struct bytes *stream)
{
    struct tensor *tensor = tensor_zeros(type, shape);
    if (stream->size < tensor->bytes.size)
        fail_with("%s (%s) came with only %zu bytes", types[type].name, shape_list(shape), stream->size);
    memcpy(tensor->bytes.data, stream->data, tensor->bytes.size);
    *stream = (struct bytes){stream->data + tensor->bytes.size, stream->size - tensor->bytes.size};
    return tensor;
}

struct tensor *npy_decode(struct bytes *stream)
{
    const unsigned char *prefix = (const unsigned char *)stream->data;
    if (stream->size < NPY_PREFIX_BYTES || memcmp(prefix, npy_magic, 6) != 0 || prefix[6] != 1)
        fail_with("not a version 1 .npy file: %.200s", stream->data);
    size_t data_offset = NPY_PREFIX_BYTES + prefix[8] + prefix[9] * 256U;
    if (data_offset > stream->size || data_offset % NPY_ALIGNMENT != 0 || prefix[data_offset - 1] != '\n')
        fail_with("a .npy header of %zu bytes is cut short or not padded", data_offset);
    const char *header = bytes_copy(prefix + NPY_PREFIX_BYTES, data_offset - NPY_PREFIX_BYTES).data;
    expect_text(header, "'fortran_order': False");
    expect_text(header, "'shape': (");
    *stream = (struct bytes){stream->data + data_offset, stream->size - data_offset};
    for (enum type type = 0; type < TYPE_COUNT; type++) {
        if (strstr(header, text("'%s'", types[type].descr)) || (type == BF16 && strstr(header, "'|V2'")))
            return take_tensor(type, parse_shape(strchr(header, '(') + 1), stream);
    }
    fail_with("a .npy header has an unknown type: %s", header);
}

static void print_number(FILE *out, enum type type, long double value)
{
    if (isnan(value))
        fputs("\"NaN\"", out);
    else if (isinf(value))
        fputs(value > 0 ? "\"Infinity\"" : "\"-Infinity\"", out);
    else
        fprintf(out, "%.*Lg", type_is_integer(type) ? 20 : 17, value);
}

static void print_nested(FILE *out, const struct tensor *tensor, int axis, int64_t *next)
{
    if (axis < tensor->shape.rank) {
        fputc('[', out);
        for (int64_t i = 0; i < tensor->shape.extents[axis]; i++) {
            fputs(i ? ", " : "", out);
            print_nested(out, tensor, axis + 1, next);
        }
        fputc(']', out);
    } else if (types[tensor->type].is_complex) {
        wide value = tensor_get(tensor, (*next)++);
        fputc('[', out);
        print_number(out, tensor->type, creall(value));
        fputc(',', out);
        print_number(out, tensor->type, cimagl(value));
        fputc(']', out);
    } else {
        print_number(out, tensor->type, creall(tensor_get(tensor, (*next)++)));
    }
}

char *tensor_json(const struct tensor *tensor)
{
    struct bytes result;
    int64_t next = 0;
    FILE *out = open_memstream(&result.data, &result.size);
    print_nested(out, tensor, 0, &next);
    fclose(out);
    return arena_adopt(result.data, free);
}

char *base64_encode(struct bytes bytes)
{
    size_t bit_count = bytes.size * 8, length = (bytes.size + 2) / 3 * 4;
    char *result = memset(arena_allocate(length), '=', length);
    const unsigned char *data = (const unsigned char *)bytes_copy(bytes.data, bytes.size).data;
    for (size_t bit = 0; bit < bit_count; bit += 6)
        result[bit / 6] = base64_digits[(data[bit / 8] << 8 | data[bit / 8 + 1]) >> (10 - bit % 8) & 63];
    return result;
}

static struct bytes base64_decode(const char *source)
{
    struct bytes result = {arena_allocate(strlen(source)), 0};
    for (unsigned bits = 0, held = 0; *source && *source != '='; source++) {
        bits = bits << 6 | (unsigned)(strchr(base64_digits, *source) - base64_digits);
        if ((held += 6) >= 8)
            result.data[result.size++] = (char)(bits >> (held -= 8));
    }
    return result;
}

/* From the text itself, since cJSON would pass 64-bit integers through doubles. */
static long double next_number(const char **cursor, enum type type)
{
    const char *start = *cursor + strspn(*cursor, "[], \"\n");
    char *end;
    long double value = type_is_integer(type)             ? strtold(start, &end)
                        : types[type].precision_bits > 24 ? strtod(start, &end)
                                                          : strtof(start, &end);
    if (end == start)
        fail_with("expected a number at: %.40s", start);
    *cursor = end;
    return value;
}

static struct tensor *json_tensor(struct reply reply)
{
    struct shape shape = {cJSON_GetArraySize(reply_field(reply, "shape")), {0}};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.extents[axis] = (int64_t)reply_number(reply, text("shape.%d", axis));
    enum type type = type_named(reply_string(reply, "dtype"));
    if (reply_field(reply, "base64")) {
        struct bytes data = base64_decode(reply_string(reply, "base64"));
        return take_tensor(type, shape, &data);
    }
    expect_text(reply.body.data, "\"data\":");
    const char *cursor = strstr(reply.body.data, "\"data\":") + strlen("\"data\":");
    struct tensor *tensor = tensor_zeros(type, shape);
    for (int64_t i = 0; i < tensor->count; i++) {
        union {
            long double parts[2];
            wide value;
        } element = {{next_number(&cursor, type), 0}};
        if (types[type].is_complex)
            element.parts[1] = next_number(&cursor, type);
        tensor_set(tensor, i, element.value);
    }
    return tensor;
}

struct tensor *reply_tensor(struct reply reply)
{
    if (expect_status(reply, 200).json)
        return json_tensor(reply);
    const char *content_type = reply_header(reply, "Content-Type");
    if (content_type && strcmp(content_type, "application/x-npy") == 0)
        return npy_decode(&reply.body);
    expect_text(content_type, "application/octet-stream");
    enum type type = type_named(reply_header(reply, "Matmul-Dtype"));
    const char *shape = reply_header(reply, "Matmul-Shape");
    return take_tensor(type, parse_shape(shape ? shape : ""), &reply.body);
}
