/* Sizes, layout and ownership of views. Safe for any non-negative extents. */
#include "array/view.h"

#include <string.h>

#include "base/arith.h"
#include "base/number.h"

struct view view_contiguous(enum dtype dtype, int rank, const int64_t *shape)
{
    struct view view = {.dtype = dtype, .rank = rank};
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        view.shape[axis] = shape[axis];
        view.strides[axis] = stride;
        stride = saturating_mul(stride, max_i64(shape[axis], 1));
    }
    return view;
}

struct view view_matrix(enum dtype dtype, int64_t rows, int64_t columns, bool is_transposed)
{
    return view_contiguous(dtype, 2, is_transposed ? (int64_t[]){columns, rows} : (int64_t[]){rows, columns});
}

int64_t view_element_count(const struct view *view)
{
    int64_t count = 1;
    for (int axis = 0; axis < view->rank; axis++)
        count = saturating_mul(count, view->shape[axis]);
    return count;
}

int64_t view_size_bytes(const struct view *view)
{
    return saturating_mul(view_element_count(view), (int64_t)dtype_size(view->dtype));
}

int64_t view_counted_bytes(const struct view *view, size_t element_bytes)
{
    int64_t size_bytes = (int64_t)element_bytes;
    for (int axis = 0; axis < view->rank; axis++)
        size_bytes = saturating_mul(size_bytes, max_i64(view->shape[axis], 1));
    return size_bytes;
}

bool view_equals(const struct view *a, const struct view *b)
{
    size_t axes_bytes = (size_t)a->rank * sizeof a->shape[0];
    return a->blob == b->blob && a->dtype == b->dtype && a->offset == b->offset && a->rank == b->rank &&
           memcmp(a->shape, b->shape, axes_bytes) == 0 && memcmp(a->strides, b->strides, axes_bytes) == 0;
}

struct view view_transposed(const struct view *view)
{
    struct view out = *view;
    out.is_growing = false;
    for (int i = 1; i <= 2 && view->rank >= 2; i++) {
        out.shape[view->rank - i] = view->shape[view->rank - 3 + i];
        out.strides[view->rank - i] = view->strides[view->rank - 3 + i];
    }
    return out;
}

bool view_is_contiguous(const struct view *view)
{
    if (view_element_count(view) == 0)
        return true;
    int64_t stride = 1;
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        if (view->shape[axis] != 1 && view->strides[axis] != stride)
            return false;
        stride = saturating_mul(stride, view->shape[axis]);
    }
    return true;
}

bool view_allocate(struct view *view, struct allocator *allocator, struct error *err)
{
    int64_t size_bytes = view_size_bytes(view);
    if (size_bytes == INT64_MAX)
        return error_set(err, ERROR_TOO_LARGE, "an array of shape %s cannot fit in any memory",
                         view_shape_text(view).text);
    view->blob = blob_allocate(allocator, (size_t)size_bytes, err);
    return view->blob != NULL;
}

struct view view_retain(const struct view *view)
{
    blob_retain(view->blob);
    return *view;
}

void view_release(struct view *view)
{
    blob_release(view->blob);
    *view = (struct view){0};
}

struct shape_text shape_text(int rank, const int64_t *shape)
{
    struct shape_text result = {"("};
    char *at = result.text + 1;
    for (int axis = 0; axis < rank; axis++)
        at = number_print_integer(stpcpy(at, axis > 0 ? ", " : ""), shape[axis]);
    stpcpy(at, rank == 1 ? ",)" : ")");
    return result;
}

struct shape_text view_shape_text(const struct view *view)
{
    return shape_text(view->rank, view->shape);
}
