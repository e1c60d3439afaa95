/* Splits text into records and their cells. A record is a line, or several if a quoted cell spans them. */
#pragma once

#include "wire/formats/format.h"

/* A position in the text. Copy it to come back. */
struct records {
    struct text rest;      /* a NUL comes after it, and none within it */
    int64_t line;          /* of rest.at, from 1 */
    char delimiter;        /* a space stands for any run of spaces and tabs */
    enum answer row_names; /* decides whether a line such as "#red,1,2" is a row or a comment */
    const char *subject;
};

struct cell {
    struct text text; /* trimmed, with no quotes; it lasts only for the visit */
    int64_t column;   /* from 0 */
};

/* A record whose quotes turn out not to pair is visited again from column 0, with its quotes as plain text. */
typedef void cell_visitor(void *context, const struct cell *cell);

/* Moves past blank lines and comments. False if no record is left. */
bool records_seek(struct records *records);

/* Returns the rest of the line, and moves past its end. */
struct text records_take_line(struct records *records);

/* Visits the cells of the record that records_seek() found, and moves past it. */
bool records_read(struct records *records, cell_visitor *visit, void *context, struct error *err);
