/* Arrays as the .npy files that travel to and from the daemon. */
#pragma once

#include "matmul.h"

enum { ARRAY_HEADER_BYTES = 320 };

/* False if the type, rank or extents are not those of an array. */
bool matmul_array_size(const struct matmul_array *array, size_t *size_bytes);

/* Zero for a name that is no type. */
enum matmul_dtype matmul_dtype_named(const char *name);

/* In type and shape. */
bool matmul_arrays_match(const struct matmul_array *one, const struct matmul_array *other);

/* As the daemon and NumPy write it. Returns its length. */
size_t matmul_array_write_header(const struct matmul_array *array, char header[ARRAY_HEADER_BYTES]);

/* Finds the row-major, little-endian array with which a .npy file begins. Returns the offset at which its data ends, or
   zero for any other kind of file. */
size_t matmul_array_read(const char *file, size_t file_bytes, struct matmul_array *array);
