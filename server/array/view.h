/* A strided window on a blob. Transposes, Fortran order, slices and broadcasts are all views. */
#pragma once

#include "array/dtype.h"
#include "base/blob.h"

enum { VIEW_MAX_AXES = 8 };

/* A zeroed view is absent. Whoever makes a view from a caller's numbers proves that it stays inside its blob. */
struct view {
    struct blob *blob; /* one reference, owned by the view */
    enum dtype dtype;
    int rank;
    int64_t shape[VIEW_MAX_AXES];
    int64_t strides[VIEW_MAX_AXES]; /* in elements; may be zero or negative */
    int64_t offset;                 /* in elements */
};

static inline bool view_is_present(const struct view *view)
{
    return view->dtype != DTYPE_NONE;
}

/* Row-major strides and no blob yet. */
struct view view_contiguous(enum dtype dtype, int rank, const int64_t *shape);

/* The same for a matrix, or for its transpose. */
struct view view_matrix(enum dtype dtype, int64_t rows, int64_t columns, bool is_transposed);

/* These two saturate at INT64_MAX. */
int64_t view_element_count(const struct view *view);
int64_t view_size_bytes(const struct view *view);

/* For limits, where an empty axis counts as 1: the other axes still have to be printed and looped over. Saturates. */
int64_t view_counted_bytes(const struct view *view, size_t element_bytes);

/* The same elements of the same blob, in the same order. */
bool view_equals(const struct view *a, const struct view *b);

bool view_is_contiguous(const struct view *view);

/* The last two axes swapped; borrowed. As in NumPy, a vector is its own transpose. */
struct view view_transposed(const struct view *view);

/* Gives a view from view_contiguous() its blob. */
bool view_allocate(struct view *view, struct allocator *allocator, struct error *err);

struct view view_retain(const struct view *view);

/* Drops the blob and leaves the view absent. */
void view_release(struct view *view);

/* For messages, as NumPy writes a shape: "(2, 3)", "(4,)" or "()". Use as view_shape_text(&view).text. */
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
