/* Finds whether 1,234 and 1.234 have a decimal or a thousands mark, from the first cell that can have only one. */
#pragma once

#include "wire/formats/table/layout.h"

/* Completes a layout from table_find_layout(). */
bool table_find_decimal_mark(const struct file *file, struct table_layout *layout, struct error *err);
