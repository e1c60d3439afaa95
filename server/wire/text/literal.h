/* Parses single numbers, in the forms that callers write. */
#pragma once

#include "array/dtype.h"
#include "base/text.h"

/* Whether the text begins as a JSON number does: a digit, after any minus, and no zero in front of another. */
static inline bool literal_is_decimal(struct text text)
{
    text.at += !text_is_empty(text) && *text.at == '-'; /* no branch, since signs are unpredictable */
    return !text_is_empty(text) && is_digit(text.at[0]) &&
           !(text_length(text) > 1 && is_digit(text.at[1]) && text.at[0] == '0');
}

/* Takes an element of a JSON array: a number, true, false, or NaN or an infinity, bare or in quotes.
   is_integer goes by the exact value, so it holds for 2.0 and 1e18 but not for 9007199254740993.5. */
bool literal_take(struct text *text, struct scalar *value);

/* Reads a whole text as one real number, also in the forms that people type: "+2", ".5", "inf". */
bool literal_parse(struct text text, struct scalar *value);

/* The same for a text that may come from a URL's query. */
bool literal_parse_from_url(struct text text, struct scalar *value);
