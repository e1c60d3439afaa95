/* Reads nested JSON arrays of numbers straight into their elements. */
#pragma once

#include "array/view.h"
#include "base/text.h"

struct array_text {
    struct text text;    /* one whole JSON value, in memory that ends with a NUL */
    const char *operand; /* names it in errors */
    bool has_pairs;      /* the innermost arrays are [re, im] */
};

/* Makes a row-major view. On failure, *misfit says whether the cause was a number that an integer type cannot hold. */
bool array_parse(const struct array_text *array, enum dtype dtype, struct allocator *allocator, struct view *view,
                 bool *misfit, struct error *err);

/* Reads a flat list of at most VIEW_MAX_AXES integers, such as a shape, or one integer. False for anything else. */
bool array_parse_integers(struct text text, int64_t *values, int *count);
