/* Floating-point numbers to and from decimal text: exact, and independent of the locale. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The most characters that each of the printers below writes. */
enum { NUMBER_DOUBLE_MAX_CHARS = 24, NUMBER_FLOAT_MAX_CHARS = 16, NUMBER_INTEGER_MAX_CHARS = 20 };

/* These read the number that starts at `text` and return where it ends, or NULL if there is none. A floating-point
   value is rounded once, and becomes an infinity or a zero beyond the type's range. An integer must fit. */
const char *number_parse_double(const char *text, const char *end, double *value);
const char *number_parse_float(const char *text, const char *end, float *value);
const char *number_parse_integer(const char *text, const char *end, int64_t *value);
const char *number_parse_unsigned(const char *text, const char *end, uint64_t *value);

/* These write the shortest text that reads back to the same bits, with no terminator, and return its end. */
char *number_print_double(char *text, double value);
char *number_print_float(char *text, float value);
char *number_print_integer(char *text, int64_t value);

#ifdef __cplusplus
}
#endif
