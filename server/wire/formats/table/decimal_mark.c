#include "wire/formats/table/decimal_mark.h"

#include <stdio.h>

#include "wire/formats/table/cell.h"

struct mark_search {
    const struct table_layout *layout;
    char usual, other; /* beside this delimiter */
    char found;
    int64_t line;
    char doubt[128]; /* describes the first cell that the delimiter does not settle either */
};

static void weigh_cell(void *context, const struct cell *cell)
{
    struct mark_search *search = context;
    const char *at = cell->text.at;
    size_t length = text_length(cell->text);
    if (search->found || cell->column < search->layout->begin || !(memchr(at, '.', length) || memchr(at, ',', length)))
        return;
    char delimiter = search->layout->rows.delimiter;
    bool fits_usual = cell_is_number(cell->text, search->usual, delimiter);
    bool fits_other = cell_is_number(cell->text, search->other, delimiter);
    /* Between spaces, 1 234,5 could be one number or two. */
    if (fits_usual != fits_other && (fits_usual || delimiter != ' '))
        search->found = (char)(fits_usual ? search->usual : search->other);
    else if (fits_other && !search->doubt[0] && memchr(at, search->other, length))
        snprintf(search->doubt, sizeof search->doubt, "'%.*s' at line %lld, column %lld", TEXT_QUOTED(cell->text),
                 (long long)search->line, (long long)cell->column + 1);
}

bool table_find_decimal_mark(const struct file *file, struct table_layout *layout, struct error *err)
{
    struct records rows = layout->rows;
    const char *marks = rows.delimiter == ';' ? ",." : ".,";
    struct mark_search search = {layout, marks[0], marks[1], .found = file->table.decimal_mark};
    /* Between commas, a cell can hold a comma only if it is quoted. */
    bool may_have_other = strchr(rows.rest.at, rows.delimiter == ',' ? '"' : search.other);
    while (may_have_other && !search.found && records_seek(&rows)) {
        search.line = rows.line;
        if (!records_read(&rows, weigh_cell, &search, err))
            return false;
    }
    layout->decimal_mark = (char)(search.found ? search.found : search.usual);
    return search.found || !search.doubt[0] ||
           error_set(err, ERROR_BAD_REQUEST,
                     "%s has %s, whose mark may or may not be a decimal one; give decimal=point or decimal=comma",
                     file->subject, search.doubt);
}
