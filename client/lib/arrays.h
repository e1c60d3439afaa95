/* Arrays as the .npy files that travel to and from the daemon. */
#pragma once

#include "matmul.h"

#pragma GCC visibility push(hidden)

enum { ARRAY_HEADER_BYTES = 320 };

/* False if the type, rank or extents are not those of an array. */
bool matmul_array_size(const struct matmul_array *array, size_t *size_bytes);

/* Fills all of `header`. */
void matmul_array_write_header(const struct matmul_array *array, char header[ARRAY_HEADER_BYTES]);

/* Reads a file as the daemon writes them from the front of *bytes, which end in a NUL, and moves past it. */
bool matmul_array_read(const char **bytes, const char *end, struct matmul_array *array);

#pragma GCC visibility pop
