/* An operand as a request gives it, and how it becomes a view. */
#pragma once

#include "request/request.h"
#include "wire/formats/format.h"
#include "wire/text/json.h"

enum source_kind {
    SOURCE_ABSENT,
    SOURCE_BYTES,  /* `view` holds it */
    SOURCE_RESULT, /* of an earlier step: `view` has no blob, and `value` names it */
    SOURCE_NAME,   /* a stored matrix */
    SOURCE_REGION, /* `name` is its id */
    SOURCE_NUMBERS /* JSON text or a table, parsed once its type is known */
};

/* How a caller lays a view over the data, in elements. */
struct layout {
    bool has_shape, has_strides, has_offset;
    bool is_transposed; /* after the rest, which it does not need */
    int rank;
    int64_t shape[VIEW_MAX_AXES], strides[VIEW_MAX_AXES], offset;
};

struct named_input;

struct source {
    const char *label; /* names it in errors */
    enum source_kind kind;
    struct view view;
    bool big_endian;
    char name[MATRIX_NAME_MAX + 1];
    struct text numbers;
    bool is_table;
    struct table_options table;
    enum dtype dtype; /* the one that the caller declared, if any */
    struct layout layout;
    bool is_to_store; /* so a finite value may not become infinite */
    int value;
    struct named_input *input; /* that has its data, if it refers to one */
};

/* What to call an operand's file in errors, or the whole body for NULL. */
const char *source_subject(const struct source *source);

/* Fails if the operand has been given already. */
bool source_check_absent(const struct source *source, struct error *err);

bool source_set_name(struct source *source, struct text name, struct error *err);

/* Looks up a SOURCE_NAME. */
bool source_find(const struct source *source, const struct matrix_source *matrices, struct view *view,
                 struct error *err);

/* Whether it is numbers in text with no declared type. */
bool source_is_plain(const struct source *source);

/* The type for plain numbers. Where they do not fit it, they become f64 or, if it is required, an error. */
struct plain_type {
    enum dtype dtype;
    bool required;
};

/* Leaves the operand in source->view, in the type that its data has. */
bool source_resolve(struct source *source, struct plain_type plain, const struct matrix_source *matrices,
                    struct allocator *allocator, struct error *err);

/* Once resolved: the type that it counts as, which for a stored matrix may be one that the caller declared. */
enum dtype source_dtype(const struct source *source);

/* Moves its view out, converted to that type unless that is `used_as` or it is a SOURCE_RESULT. */
bool source_take(struct source *source, enum dtype used_as, struct allocator *allocator, struct view *view,
                 struct error *err);
