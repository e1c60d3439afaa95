/* Reads shapes and modes. */
#include "bench/shapes.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

static const char *const precision_names[] = {
    [PRECISION_FULL] = "full", [PRECISION_IEEE] = "ieee", [PRECISION_TF32] = "tf32"};

/* Reads whole numbers, each but the first after one of `separators`. Returns how many, and moves *text past them. */
static int read_numbers(const char **text, const char *separators, int64_t *numbers, int capacity)
{
    int count = 0;
    while (count < capacity && (count == 0 || strspn(*text, separators) > 0)) {
        const char *digits = *text + strspn(*text, separators);
        char *end;
        numbers[count] = strtoll(digits, &end, 10);
        if (end == digits)
            break;
        *text = end;
        count++;
    }
    return count;
}

static bool sizes_are_valid(struct gemm_shape sizes)
{
    int64_t largest = max_i64(max_i64(sizes.batch, sizes.m), max_i64(sizes.n, sizes.k));
    int64_t work = saturating_mul(saturating_mul(sizes.batch, sizes.m), saturating_mul(sizes.n, sizes.k));
    return sizes.batch > 0 && sizes.m > 0 && sizes.n > 0 && sizes.k > 0 && largest <= INT32_MAX &&
           work < INT64_MAX / 16;
}

static bool parse_row(const char *line, struct shape *shape)
{
    int name_length = (int)strcspn(line, " \t");
    const char *rest = line + name_length;
    int64_t columns[7];
    if (read_numbers(&rest, " \t", columns, 7) != 7)
        return false;
    *shape = (struct shape){.sizes = {columns[0], columns[1], columns[2], columns[3]},
                            .trans_a = columns[4] != 0,
                            .trans_b = columns[5] != 0,
                            .suits_cpu = columns[6] != 0};
    (void)snprintf(shape->name, sizeof shape->name, "%.*s", name_length, line);
    return sizes_are_valid(shape->sizes);
}

bool shapes_read(struct shapes *shapes, const char *path, struct error *err)
{
    FILE *file = fopen(path, "r");
    if (!file)
        return error_set(err, ERROR_NOT_FOUND, "%s: %s", path, strerror(errno));
    char line[512];
    bool ok = true;
    for (int number = 1; ok && fgets(line, sizeof line, file); number++) {
        if (line[0] == '#' || line[strspn(line, " \t\r\n")] == '\0' || strncmp(line, "name\t", 5) == 0)
            continue;
        if (shapes->count == SHAPES_MAX_COUNT)
            ok = error_set(err, ERROR_TOO_LARGE, "%s has over %d shapes", path, SHAPES_MAX_COUNT);
        else if (!parse_row(line, &shapes->at[shapes->count++]))
            ok = error_set(err, ERROR_BAD_REQUEST, "%s, line %d: expected name, batch, m, n, k, trans_a, trans_b, cpu",
                           path, number);
    }
    (void)fclose(file);
    return ok;
}

bool shape_parse(const char *text, struct shape *shape, struct error *err)
{
    const char *rest = text;
    int64_t sizes[4] = {0};
    int count = read_numbers(&rest, "x", sizes, 4);
    *shape = (struct shape){.suits_cpu = true};
    if (count == 1)
        shape->sizes = (struct gemm_shape){1, sizes[0], sizes[0], sizes[0]};
    else if (count >= 3)
        shape->sizes =
            (struct gemm_shape){count == 4 ? sizes[0] : 1, sizes[count - 3], sizes[count - 2], sizes[count - 1]};
    bool has_transposes = fnmatch(":[nt][nt]", rest, 0) == 0;
    if (!sizes_are_valid(shape->sizes) || (*rest && !has_transposes))
        return error_set(err, ERROR_BAD_REQUEST, "'%s' is not a shape such as 2048, MxNxK or BATCHxMxNxK:nt", text);
    shape->trans_a = has_transposes && rest[1] == 't';
    shape->trans_b = has_transposes && rest[2] == 't';
    (void)snprintf(shape->name, sizeof shape->name, "%s", text);
    return true;
}

static bool apply_qualifier(const char *qualifier, struct mode *mode)
{
    for (size_t i = 0; i < COUNT_OF(precision_names); i++) {
        if (strcmp(qualifier, precision_names[i]) == 0) {
            mode->precision = (enum precision)i;
            return true;
        }
    }
    mode->out_dtype = dtype_accumulator(mode->dtype);
    return strcmp(qualifier, dtype_name(mode->out_dtype)) == 0;
}

bool mode_parse(const char *text, struct mode *mode, struct error *err)
{
    size_t length = strcspn(text, ":");
    for (enum dtype dtype = DTYPE_F16; dtype < DTYPE_COMPUTABLE_END; dtype++) {
        if (strlen(dtype_name(dtype)) != length || strncmp(text, dtype_name(dtype), length) != 0)
            continue;
        *mode = (struct mode){.dtype = dtype, .out_dtype = dtype == DTYPE_I8 ? DTYPE_I32 : dtype};
        (void)snprintf(mode->name, sizeof mode->name, "%s", text);
        if (!text[length] || apply_qualifier(text + length + 1, mode))
            return true;
    }
    return error_set(err, ERROR_BAD_REQUEST, "'%s' is not a mode such as f64, f32:ieee, f32:tf32 or bf16:f32", text);
}

const char *mode_precision_name(const struct mode *mode)
{
    return precision_names[mode->precision];
}

struct gemm shape_gemm(const struct shape *shape, const struct mode *mode)
{
    struct gemm gemm = gemm_dense(mode->dtype, mode->out_dtype, shape->sizes, shape->trans_a, shape->trans_b);
    gemm.method.precision = mode->precision;
    return gemm;
}

bool name_matches(const char *patterns, const char *name)
{
    if (!patterns || !*patterns)
        return true;
    char list[512];
    (void)snprintf(list, sizeof list, "%s", patterns);
    char *rest = list;
    for (const char *pattern; (pattern = strsep(&rest, ",")) != NULL;) {
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    }
    return false;
}
