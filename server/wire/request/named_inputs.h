/* The arrays that a list of steps may use by name, each made once however often it is used. */
#pragma once

#include "wire/request/source.h"

enum { MAX_NAMED_INPUTS = 1024 };

struct named_input {
    char name[MATRIX_NAME_MAX + 1];
    struct source source;
    bool is_used;
    struct parsed_numbers { /* plain numbers take their type at each use */
        enum dtype asked;
        struct view view;
    } * parsed;
    int parsed_count;
};

/* Zeroed, there are none. Each stays where it is while others are added. */
struct named_inputs {
    struct named_input **items;
    int count;
};

/* NULL, with an error, for a name that is unfit or taken. */
struct named_input *named_inputs_add(struct named_inputs *inputs, struct text name, struct error *err);

struct named_input *named_inputs_find(const struct named_inputs *inputs, const char *name);

void named_inputs_release(struct named_inputs *inputs);

/* Leaves any but plain numbers in input->source.view. */
bool named_input_resolve(struct named_input *input, const struct matrix_source *matrices, struct allocator *allocator,
                         struct error *err);

/* Gives a source that refers to a resolved input its data, ready for source_resolve(). */
bool named_input_lend(struct source *source, struct plain_type plain, struct allocator *allocator, struct error *err);
