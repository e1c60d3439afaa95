/* Appends rows to a matrix in memory. They go after the old rows in the same blob, so readers are not disturbed. */
#pragma once

#include "array/view.h"

/* Gives the type and shape after the append, with no blob. `rows` may also be one row without the first axis. */
bool growth_plan(const char *name, const struct view *matrix, const struct view *rows, struct view *grown,
                 struct error *err);

/* Gives `grown` a blob with all the rows: the matrix's own if it has room, or else a larger one, of at most
   limit_bytes. Both views are row-major. Nobody else may be appending to this matrix. */
bool growth_fill(const struct view *matrix, const struct view *rows, struct view *grown, int64_t limit_bytes,
                 struct allocator *allocator, struct error *err);

/* How many of the matrix's rows `rows` amounts to, or -1 if its shape does not fit. */
int64_t growth_count_rows(const struct view *matrix, const struct view *rows);

/* A blob of that capacity which begins with the matrix. Only the matrix's writer may call this. */
struct blob *growth_copy(const struct view *matrix, int64_t capacity_bytes, struct allocator *allocator,
                         struct error *err);
