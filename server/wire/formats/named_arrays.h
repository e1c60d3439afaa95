/* The arrays that a file holds, by key. */
#pragma once

#include "base/text.h"
#include "request/request.h"

enum { NAMED_ARRAYS_MAX = 4096 };

struct named_array {
    char key[MATRIX_NAME_MAX + 1];
    struct view view;
};

/* Zeroed, it is empty. */
struct named_arrays {
    struct named_array *items;
    int count;
    int64_t size_bytes; /* of their elements */
};

/* A new last item with no view yet, or NULL. `subject` names the file in errors. */
struct named_array *named_arrays_add(struct named_arrays *arrays, struct text key, const char *subject,
                                     struct error *err);

/* Puts them in order of key. Fails if a key is repeated. */
bool named_arrays_sort(struct named_arrays *arrays, const char *subject, struct error *err);

void named_arrays_release(struct named_arrays *arrays);
