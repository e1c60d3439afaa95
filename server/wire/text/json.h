/* A JSON document whose envelope cJSON has parsed. Numbers, arrays of numbers and base64 stay behind as text. */
#pragma once

#include <cjson/cJSON.h>

#include "base/blob.h"
#include "base/text.h"

enum { JSON_MAX_DEPTH = 32, JSON_ENVELOPE_MAX_BYTES = 1 << 20, JSON_MAX_VALUES = 32768 };

enum json_kind {
    JSON_NULL,
    JSON_BOOLEAN,
    JSON_STRING,
    JSON_NUMBER,
    JSON_NUMBERS, /* an array that does not begin with an object; it has no children in the tree */
    JSON_OBJECTS, /* any other array, and the one called "operands" */
    JSON_OBJECT
};

struct json {
    cJSON *root;
    int span_count;
    struct text *spans; /* each number in the tree is an index into these */
};

/* The text must be followed by a NUL, and outlive the document. `subject` names it in errors.
   On success, release it when done. */
bool json_parse(struct json *json, struct text text, const char *subject, struct allocator *allocator,
                struct error *err);

/* Leaves it zeroed, and accepts it so. */
void json_release(struct json *json);

enum json_kind json_kind(const struct json *json, const cJSON *value);

/* A string's contents, or how a boolean, a number or an array of numbers was written; otherwise empty. */
struct text json_text(const struct json *json, const cJSON *value);

/* The same two, where one value is expected. R's jsonlite writes that as an array of one. */
enum json_kind json_single_kind(const struct json *json, const cJSON *value);
struct text json_single_text(const struct json *json, const cJSON *value);

/* Reads a whole number from 0 up. False for any other value. */
bool json_read_size(const struct json *json, const cJSON *value, int64_t *size);

/* Fails, with advice, if the text begins as JSON.stringify() writes a Float32Array or the like: {"0": 1, "1": 2}. */
bool json_check_not_typed_array(struct text text, const char *subject, struct error *err);

/* Sorts an object's members by name into `found`, which has a place for each name and stays NULL for one that is absent
   or null. An unknown or repeated name is an error. */
bool json_members(const cJSON *object, const char *const *names, size_t name_count, const cJSON **found,
                  const char *subject, struct error *err);
