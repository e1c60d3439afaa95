/* A strided window on a blob. Transposes, Fortran order, slices and broadcasts are all views. */
#pragma once

#include "array/dtype.h"
#include "base/blob.h"

enum { VIEW_MAX_AXES = 8 };

/* A zeroed view is no array. Code that builds one from a caller's sizes must check that it stays inside its blob. */
struct view {
    struct blob *blob; /* one reference, owned by the view */
    enum dtype dtype;
    int rank;
    int64_t shape[VIEW_MAX_AXES];
    int64_t strides[VIEW_MAX_AXES]; /* in elements; may be zero or negative */
    int64_t offset;                 /* in elements */
    bool is_growing; /* it is all of a stored matrix that has been appended to, so its reader may see later rows too */
};

static inline bool view_is_present(const struct view *view)
{
    return view->dtype != DTYPE_NONE;
}

/* Returns a view with row-major strides and no blob yet. */
struct view view_contiguous(enum dtype dtype, int rank, const int64_t *shape);

/* The same for a matrix, or for its transpose. */
struct view view_matrix(enum dtype dtype, int64_t rows, int64_t columns, bool is_transposed);

/* These two saturate at INT64_MAX. */
int64_t view_element_count(const struct view *view);
int64_t view_size_bytes(const struct view *view);

/* The size to compare with limits. An empty axis counts as 1, since the other axes must still be printed and looped
   over. Saturates at INT64_MAX. */
int64_t view_counted_bytes(const struct view *view, size_t element_bytes);

/* Whether both see the same elements of the same blob, in the same order. */
bool view_equals(const struct view *a, const struct view *b);

bool view_is_contiguous(const struct view *view);

/* Swaps the last two axes, and takes no reference to the blob. As in NumPy, a vector is its own transpose. */
struct view view_transposed(const struct view *view);

/* Allocates the blob for a view from view_contiguous(). */
bool view_allocate(struct view *view, struct allocator *allocator, struct error *err);

struct view view_retain(const struct view *view);

/* Releases the blob and zeroes the view. */
void view_release(struct view *view);

/* Prints a shape for a message as NumPy does: "(2, 3)", "(4,)" or "()". Use as view_shape_text(&view).text. */
struct shape_text {
    char text[VIEW_MAX_AXES * 22 + 4];
};
struct shape_text shape_text(int rank, const int64_t *shape);
struct shape_text view_shape_text(const struct view *view);

/* The address of the element whose indices are all zero. */
static inline void *view_data(const struct view *view)
{
    return (char *)view->blob->data + view->offset * (int64_t)dtype_size(view->dtype);
}
