/* Changes a view's type or layout on the host. Time grows with the data, so large views belong on a worker. */
#pragma once

#include "array/view.h"

/* Replaces *view with a copy in a computable type, unless it has that type already. Broadcast axes keep their zero
   strides. A value that the type cannot hold is a bad_request that names `operand`, the value and its index. */
bool view_convert(struct view *view, enum dtype dtype, const char *operand, struct allocator *allocator,
                  struct error *err);

/* The same, but it also refuses a finite value that would become infinite, since the original is not kept. */
bool view_convert_to_store(struct view *view, enum dtype dtype, const char *operand, struct allocator *allocator,
                           struct error *err);

/* Whether a contiguous view holds an infinity. Always false unless its type is narrower than f64. */
bool view_may_have_overflowed(const struct view *view);

/* Fails as view_convert() would, without making the copy. */
bool view_check_fits(const struct view *view, enum dtype dtype, const char *operand, struct error *err);

/* Replaces *view with a row-major copy that fills its blob, unless it is one already. A view of a shared memory region
   is always copied. */
bool view_compact(struct view *view, struct allocator *allocator, struct error *err);

/* Converts `count` elements, stride_elems apart, to contiguous ones. Stops at the first that does not fit. */
void convert_elements(enum dtype from_dtype, const void *from, int64_t stride_elems, int64_t count, enum dtype to_dtype,
                      void *to);

/* Copies between two views that have the same type and shape and do not overlap. */
void view_copy(const struct view *from, const struct view *to);

/* These give the strides (in a view with no blob) and the size of the copy that view_convert() would make. */
struct view view_converted_layout(const struct view *view, enum dtype dtype);
int64_t view_converted_bytes(const struct view *view, enum dtype dtype);
