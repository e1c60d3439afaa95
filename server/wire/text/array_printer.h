/* Prints arrays as JSON or CSV, straight from their elements. */
#pragma once

#include "array/view.h"

/* Prints the shortest form that reads back to the same bits, or a string such as "NaN". Returns the end. */
char *print_json_double(char *text, double value);

/* The most bytes that print_json_array() or print_csv() needs for a view. Needs no blob, and saturates at INT64_MAX. */
int64_t array_text_max_bytes(const struct view *view);

/* Prints a row-major view of a computable type as nested arrays. Returns the end. */
char *print_json_array(char *text, const struct view *view);

/* Prints a row-major view that format_check() allows, with a vector as one column. Returns the end. */
char *print_csv(char *text, const struct view *view);
