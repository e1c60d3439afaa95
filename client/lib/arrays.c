#include "arrays.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY\x01"; /* with its NUL, version 1.0 */

enum { PREFIX_BYTES = sizeof magic + 2, DATA_ALIGNMENT = 64 };

static const struct {
    const char *name, *descr;
    size_t size_bytes;
} dtypes[] = {
    [MATMUL_F16] = {"f16", "f2'", 2}, [MATMUL_BF16] = {"bf16", "V2'", 2}, [MATMUL_F32] = {"f32", "f4'", 4},
    [MATMUL_F64] = {"f64", "f8'", 8}, [MATMUL_C64] = {"c64", "c8'", 8},   [MATMUL_C128] = {"c128", "c16'", 16},
    [MATMUL_I8] = {"i8", "i1'", 1},   [MATMUL_I32] = {"i32", "i4'", 4},   [MATMUL_I64] = {"i64", "i8'", 8},
};

const char *matmul_dtype_name(enum matmul_dtype dtype)
{
    return dtype <= MATMUL_I64 ? dtypes[dtype].name : NULL;
}

size_t matmul_dtype_size(enum matmul_dtype dtype)
{
    return dtype <= MATMUL_I64 ? dtypes[dtype].size_bytes : 0;
}

bool matmul_array_size(const struct matmul_array *array, size_t *size_bytes)
{
    *size_bytes = matmul_dtype_size(array->dtype);
    if (*size_bytes == 0 || array->rank < 0 || array->rank > MATMUL_MAX_AXES)
        return false;
    for (int axis = 0; axis < array->rank; axis++)
        if (array->shape[axis] < 0 || __builtin_mul_overflow(*size_bytes, array->shape[axis], size_bytes))
            return false;
    return *size_bytes < INT64_MAX / 4;
}

enum matmul_dtype matmul_dtype_named(const char *name)
{
    enum matmul_dtype dtype = MATMUL_I64;
    while (dtype > 0 && strcmp(name, dtypes[dtype].name) != 0)
        dtype--;
    return dtype;
}

bool matmul_arrays_match(const struct matmul_array *one, const struct matmul_array *other)
{
    return one->dtype == other->dtype && one->rank == other->rank &&
           memcmp(one->shape, other->shape, (size_t)one->rank * sizeof *one->shape) == 0;
}

size_t matmul_array_write_header(const struct matmul_array *array, char header[ARRAY_HEADER_BYTES])
{
    char *at = header + PREFIX_BYTES;
    at += sprintf(at, "{'descr': '%c%s, 'fortran_order': False, 'shape': (", array->dtype == MATMUL_I8 ? '|' : '<',
                  dtypes[array->dtype].descr);
    for (int axis = 0; axis < array->rank; axis++)
        at += sprintf(at, "%s%" PRId64, axis ? ", " : "", array->shape[axis]);
    size_t text_bytes = (size_t)(stpcpy(at, array->rank == 1 ? ",), }" : "), }") - header);
    size_t header_bytes = (text_bytes / DATA_ALIGNMENT + 1) * DATA_ALIGNMENT;
    memcpy(header, magic, sizeof magic);
    header[sizeof magic] = (char)((header_bytes - PREFIX_BYTES) % 256);
    header[sizeof magic + 1] = (char)((header_bytes - PREFIX_BYTES) / 256);
    memset(header + text_bytes, ' ', header_bytes - text_bytes);
    header[header_bytes - 1] = '\n';
    return header_bytes;
}

static const char *after(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found ? found + strlen(key) : NULL;
}

/* NumPy and the daemon both write the keys like this. */
static bool read_header(const char *text, struct matmul_array *array)
{
    const char *descr = after(text, "'descr': '"), *shape = after(text, "'shape': (");
    if (!descr || (*descr != '<' && *descr != '|') || !shape || !strstr(text, "'fortran_order': False"))
        return false;
    for (enum matmul_dtype dtype = MATMUL_F16; dtype <= MATMUL_I64; dtype++)
        if (strncmp(descr + 1, dtypes[dtype].descr, strlen(dtypes[dtype].descr)) == 0)
            array->dtype = dtype;
    for (char *rest; isdigit((unsigned char)*shape) && array->rank < MATMUL_MAX_AXES; shape = rest + strspn(rest, ", "))
        array->shape[array->rank++] = strtoll(shape, &rest, 10);
    return *shape == ')';
}

size_t matmul_array_read(const char *file, size_t file_bytes, struct matmul_array *array)
{
    if (file_bytes < PREFIX_BYTES || memcmp(file, magic, sizeof magic) != 0)
        return 0;
    size_t offset = PREFIX_BYTES + (unsigned char)file[sizeof magic] + 256U * (unsigned char)file[sizeof magic + 1];
    if (offset > file_bytes || offset > ARRAY_HEADER_BYTES)
        return 0;
    char text[ARRAY_HEADER_BYTES] = "";
    memcpy(text, file + PREFIX_BYTES, offset - PREFIX_BYTES);
    *array = (struct matmul_array){.data = file + offset};
    size_t data_bytes;
    bool is_whole =
        read_header(text, array) && matmul_array_size(array, &data_bytes) && data_bytes <= file_bytes - offset;
    return is_whole ? offset + data_bytes : 0;
}
