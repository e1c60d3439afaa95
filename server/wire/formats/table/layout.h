/* Where a table's numbers are, and how they are written. What could be read in two ways is refused, never guessed. */
#pragma once

#include "wire/formats/format.h"
#include "wire/formats/table/records.h"

struct table_layout {
    struct records rows;
    int64_t margin;     /* empty columns on the left */
    int64_t begin, end; /* the columns of numbers; any between the margin and these holds names */
    char decimal_mark;
    /* For advice. */
    int64_t header_line;  /* the line that header=true would skip, or 0 */
    bool rows_seem_named; /* they begin with text */
};

bool table_find_layout(const struct file *file, struct table_layout *layout, struct error *err);

/* Fails if the row at this position is a total, which would pass for data. */
bool table_check_last_row(struct records row, struct error *err);
