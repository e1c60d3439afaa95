/* A summary of a table's first records, under the delimiter that suits them best. */
#pragma once

#include "wire/formats/table/cell.h"
#include "wire/formats/table/records.h"

enum { SAMPLE_MAX_RECORDS = 100, SAMPLE_CELL_BYTES = 32 };

struct record {
    struct records start, after;
    int64_t cell_count;
    int64_t begin, end; /* the columns of the first cell that is filled, and of the one after the last */
    int64_t filled, numbers, fractions, words; /* counts of cells */
    int64_t integers, years, counted;          /* how many cells at its end are digits alone; years; 0, 1, 2... */
    int64_t unnamed;                           /* how many at its start are empty, or a program's name for an index */
    enum cell_kind first_kind;
    char first[SAMPLE_CELL_BYTES], last[SAMPLE_CELL_BYTES]; /* how the first and last filled cells begin */
    bool has_repeat;                                        /* two neighbouring cells are the same */
};

struct table_sample {
    int count;
    struct record records[SAMPLE_MAX_RECORDS];
};

bool sample_take(const struct file *file, struct table_sample *sample, struct error *err);

/* Summarizes the record that records_seek() found, and moves past it. */
bool record_summarize(struct records *records, struct record *record, struct error *err);

/* Whether it has numbers, and nothing else but perhaps a name before them. */
bool record_is_row(const struct record *record);
