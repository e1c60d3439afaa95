/* Changes a view's type or layout on the host. Time grows with the data, so large views belong on a worker. */
#pragma once

#include "array/view.h"

/* Replaces *view by its values in a computable type; does nothing if it has that type. Zero strides stay zero.
   A value with no place in the type is a bad_request that names `operand`, the value and its index. */
bool view_convert(struct view *view, enum dtype dtype, const char *operand, struct allocator *allocator,
                  struct error *err);

/* Also refuses a finite value that would become infinite, since the stored matrix is all that will be left of it. */
bool view_convert_to_store(struct view *view, enum dtype dtype, const char *operand, struct allocator *allocator,
                           struct error *err);

/* Whether a compact view holds an infinity, in a type narrower than f64. */
bool view_may_have_overflowed(const struct view *view);

/* The refusal of view_convert(), with nothing made. */
bool view_check_fits(const struct view *view, enum dtype dtype, const char *operand, struct error *err);

/* Replaces *view by a row-major one that fills its blob; does nothing if it is one, and not in a region. */
bool view_compact(struct view *view, struct allocator *allocator, struct error *err);

/* `count` elements that lie `stride_elems` apart, to dense ones. It stops at one that does not fit. */
void convert_elements(enum dtype from_dtype, const void *from, int64_t stride_elems, int64_t count, enum dtype to_dtype,
                      void *to);

/* Between views of one type and shape that do not overlap. */
void view_copy(const struct view *from, const struct view *to);

/* The strides and the size of the copy that view_convert() makes. The first has no blob. */
struct view view_converted_layout(const struct view *view, enum dtype dtype);
int64_t view_converted_bytes(const struct view *view, enum dtype dtype);
