/* The header of NumPy's .npy format. */
#pragma once

#include "array/view.h"

enum { NPY_MAX_HEADER_BYTES = 65536, NPY_MAGIC_BYTES = 6, NPY_PREFIX_BYTES = 12, NPY_WRITTEN_HEADER_MAX_BYTES = 320 };

struct npy_header {
    struct view view; /* no blob; Fortran order shows in the strides */
    bool big_endian;
};

bool npy_has_magic(const void *bytes, size_t size_bytes);

/* Works out where a file's data begins from its first NPY_PREFIX_BYTES. `operand` names the file in errors. */
bool npy_data_offset(const void *prefix, const char *operand, size_t *offset_bytes, struct error *err);

/* Parses the header, which is the file's first offset_bytes. */
bool npy_parse_header(const void *bytes, size_t offset_bytes, const char *operand, struct npy_header *header,
                      struct error *err);

/* Turns the data of a big-endian file into host order, in place. */
void npy_swap_bytes(struct view *view);

/* Writes the header for the view's type and shape in row-major order, and returns its length. */
size_t npy_write_header(const struct view *view, char header[NPY_WRITTEN_HEADER_MAX_BYTES]);

/* The same for a file that is appended to, so that the header must stay size_bytes long. False if it cannot. */
bool npy_write_growing_header(const struct view *view, char header[NPY_WRITTEN_HEADER_MAX_BYTES], size_t size_bytes);
