/* The options of a request, from whichever of the query, a JSON field or a multipart field gives them. */
#pragma once

#include "wire/formats/format.h"
#include "wire/request/setup.h"

/* After those of a step, in graph/option.h. */
enum {
    OPTION_DEVICE = STEP_OPTION_END,
    OPTION_VERIFY,
    OPTION_FORMAT,
    OPTION_ASYNC,
    OPTION_TIMEOUT_MS,
    OPTION_OUT, /* the draft holds it */
    OPTION_DRY_RUN,
    OPTION_BYTES,
    OPTION_EVICTABLE,
    OPTION_KEY,
    OPTION_HEADER,
    OPTION_ROW_NAMES,
    OPTION_DECIMAL,
    OPTION_ROWS,
    OPTION_COUNT
};

enum option_origin {
    OPTION_FROM_QUERY,
    OPTION_FROM_STRING, /* a JSON string or a multipart field */
    OPTION_FROM_LITERAL /* any other JSON value, as it was written */
};

/* Zeroed but for the first two fields, none is given. */
struct options {
    enum decoder_goal goal;
    const struct operation *operation; /* NULL unless the goal has one */
    bool given[OPTION_COUNT];
    struct scalar values[OPTION_COUNT]; /* a word is the integer of its enum; zero until given */
    char own_text[OWN_TEXT_MAX + 1];
    char store[MATRIX_NAME_MAX + 1], key[MATRIX_NAME_MAX + 1];
};

/* The option of this number, or NULL unless it applies to the route. */
const struct option_rule *options_rule(const struct options *options, int option);

/* Whether it says how a job runs or replies; and whether it says what to compute. */
bool options_belong_to_job(struct text key);
bool options_belong_in_step(struct text key);

/* Fails for an unknown option, or one that does not apply to the route. */
bool options_find(const struct options *options, struct text key, int *option, struct error *err);

/* value.at is NULL for a query parameter with no '='. */
bool options_set(struct options *options, struct text key, struct text value, enum option_origin origin,
                 struct error *err);

/* These copy the options that say what to compute, and the rest, into a zeroed step and a zeroed request. Defaults that
   depend on the operands are left to the caller. */
void options_apply_to_step(const struct options *options, struct step *step);
void options_apply_to_request(const struct options *options, struct request *request);

struct table_options options_for_tables(const struct options *options);

/* A real number as an option may spell it. */
bool options_read_real(struct text text, struct scalar *value);

/* Appends to a list in words, for a message: "a, b or c". */
void list_word(char *list, size_t size_bytes, const char *word, bool is_last);
