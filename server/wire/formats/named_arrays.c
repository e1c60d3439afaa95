#include "wire/formats/named_arrays.h"

#include <stdlib.h>

#include "base/list.h"

static bool make_room(struct named_arrays *arrays, const char *subject, struct error *err)
{
    if (arrays->count == NAMED_ARRAYS_MAX)
        return error_set(err, ERROR_TOO_LARGE, "%s holds more than %d arrays, which is the limit", subject,
                         NAMED_ARRAYS_MAX);
    return LIST_MAKE_ROOM(&arrays->items, arrays->count) || error_out_of_memory(err);
}

struct named_array *named_arrays_add(struct named_arrays *arrays, struct text key, const char *subject,
                                     struct error *err)
{
    struct named_array array = {0};
    if (!text_to_string(key, array.key, sizeof array.key)) {
        error_format(err, ERROR_BAD_REQUEST, "%s has a key of more than %d characters, which begins '%.*s'", subject,
                     MATRIX_NAME_MAX, TEXT_QUOTED(key));
        return NULL;
    }
    if (!make_room(arrays, subject, err))
        return NULL;
    arrays->items[arrays->count] = array;
    return &arrays->items[arrays->count++];
}

static int compare_keys(const void *first, const void *second)
{
    return strcmp(((const struct named_array *)first)->key, ((const struct named_array *)second)->key);
}

bool named_arrays_sort(struct named_arrays *arrays, const char *subject, struct error *err)
{
    if (arrays->count > 1)
        qsort(arrays->items, (size_t)arrays->count, sizeof *arrays->items, compare_keys);
    for (int i = 1; i < arrays->count; i++)
        if (compare_keys(&arrays->items[i - 1], &arrays->items[i]) == 0)
            return error_set(err, ERROR_BAD_REQUEST, "%s holds two arrays named '%s'", subject, arrays->items[i].key);
    return true;
}

void named_arrays_release(struct named_arrays *arrays)
{
    for (int i = 0; i < arrays->count; i++)
        view_release(&arrays->items[i].view);
    free(arrays->items);
    *arrays = (struct named_arrays){0};
}
