/* A source is an operand in the form in which the request gave it. Resolving it turns it into a view. */
#pragma once

#include "request/request.h"
#include "wire/formats/format.h"
#include "wire/text/json.h"

enum source_kind {
    SOURCE_ABSENT,
    SOURCE_BYTES,  /* `view` holds it */
    SOURCE_RESULT, /* an earlier step's result: `view` has no blob, and `value` is its index in the graph */
    SOURCE_NAME,   /* a stored matrix */
    SOURCE_REGION, /* a shared memory region, whose id is in `name` */
    SOURCE_NUMBERS /* JSON text or a table, parsed once its type is known */
};

/* The shape, strides and offset that a caller gave for its data, counted in elements. */
struct layout {
    bool has_shape, has_strides, has_offset;
    bool is_transposed; /* applied last, and allowed without a shape */
    int rank;
    int64_t shape[VIEW_MAX_AXES], strides[VIEW_MAX_AXES], offset;
};

struct named_input;

struct source {
    const char *label; /* names it in errors */
    bool is_number;    /* a name that reads as a number is that number */
    enum source_kind kind;
    struct view view;
    bool big_endian;
    char name[MATRIX_NAME_MAX + 1];
    struct text numbers;
    bool is_table;
    struct table_options table;
    enum dtype dtype; /* the one that the caller declared, if any */
    struct layout layout;
    bool is_to_store; /* it will be stored, so a finite value may not overflow to infinity */
    int value;
    struct named_input *input; /* the named input that holds its data, if it refers to one */
};

/* What to call an operand's file in errors, or the whole body for NULL. */
const char *source_subject(const struct source *source);

/* Fails if the operand has been given already. */
bool source_check_absent(const struct source *source, struct error *err);

bool source_set_name(struct source *source, struct text name, struct error *err);

/* Looks up a SOURCE_NAME. */
bool source_find(const struct source *source, const struct matrix_source *matrices, struct view *view,
                 struct error *err);

/* Whether it is "plain": numbers in JSON or a table, with no declared type. */
bool source_is_plain(const struct source *source);

/* The type to parse plain numbers as. If they do not fit, they become f64, or an error if the type is required. */
struct plain_type {
    enum dtype dtype;
    bool required;
};

/* Parses or looks up the operand, and leaves it in source->view, in the type that its data has. */
bool source_resolve(struct source *source, struct plain_type plain, const struct matrix_source *matrices,
                    struct allocator *allocator, struct error *err);

/* The type of a resolved operand. A type that the caller declared overrides that of a stored matrix. */
enum dtype source_dtype(const struct source *source);

/* Moves the view out, and converts it to source_dtype(), unless that is `used_as` or it is a SOURCE_RESULT. */
bool source_take(struct source *source, enum dtype used_as, struct allocator *allocator, struct view *view,
                 struct error *err);
