#include "store/overwrite.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "array/convert.h"
#include "base/clock.h"
#include "base/patch.h"
#include "store/growth.h"

/* A writer waits for long readers for about as long as copying the matrix would take. Most GETs end within that. */
static const double COPIED_BYTES_PER_MS = 2e6, LEAST_PATIENCE_MS = 2, MOST_PATIENCE_MS = 100;

/* Leaves the patch's places sorted. */
static bool check_rows(const struct entry *entry, const struct view *rows, struct patch *patch, struct error *err)
{
    const struct view *matrix = &entry->view;
    int64_t row_count = growth_count_rows(matrix, rows), named_count = 0;
    if (row_count < 0)
        return error_set(err, ERROR_SHAPE_MISMATCH, "'%s' has shape %s, so rows of shape %s cannot be written to it",
                         entry->name, view_shape_text(matrix).text, view_shape_text(rows).text);
    qsort(patch->places, (size_t)patch->place_count, sizeof *patch->places, interval_compare);
    for (const struct interval *at = patch->places; at < patch->places + patch->place_count; at++) {
        if (at->end > matrix->shape[0])
            return error_set(err, ERROR_BAD_REQUEST, "at names row %" PRId64 ", but '%s' has %" PRId64 " rows",
                             at->end - 1, entry->name, matrix->shape[0]);
        if (at > patch->places && at->first < at[-1].end)
            return error_set(err, ERROR_BAD_REQUEST, "at names row %" PRId64 " twice", at->first);
        named_count += at->end - at->first;
    }
    return named_count == row_count ||
           error_set(err, ERROR_SHAPE_MISMATCH, "at names %" PRId64 " rows, but the body has %" PRId64, named_count,
                     row_count);
}

/* The caller frees *patch either way. */
static bool make_patch(const struct entry *entry, const struct store_write *write, struct allocator *allocator,
                       struct patch **patch, struct error *err)
{
    const struct intervals *at = write->at;
    if (!(*patch = allocate_zeroed(sizeof **patch + (size_t)at->count * sizeof *at->at, err)))
        return false;
    for (int i = 0; i < at->count; i++)
        (*patch)->places[(*patch)->place_count++] = at->at[i];
    if (!check_rows(entry, write->view, *patch, err))
        return false;
    int64_t row_bytes = at->count > 0 ? view_size_bytes(&entry->view) / entry->view.shape[0] : 0;
    for (int i = 0; i < at->count; i++)
        (*patch)->places[i] = (struct interval){at->at[i].first * row_bytes, at->at[i].end * row_bytes};
    /* The types differ only if the matrix was replaced while the rows were being read. */
    struct view rows = view_retain(write->view);
    bool ok = view_convert_to_store(&rows, entry->view.dtype, "matrix", allocator, err);
    (*patch)->bytes = rows.blob;
    return ok;
}

/* Leaves *copy NULL if the long readers have ended in time. */
static bool outwait_or_copy(const struct view *matrix, struct allocator *allocator, struct blob **copy,
                            struct error *err)
{
    double patience_ms = (double)view_size_bytes(matrix) / COPIED_BYTES_PER_MS + LEAST_PATIENCE_MS;
    return blob_await_long_holds(matrix->blob, clock_now_ms() + fmin(patience_ms, MOST_PATIENCE_MS)) ||
           (*copy = growth_copy(matrix, (int64_t)matrix->blob->size_bytes, allocator, err));
}

bool turn_overwrite(struct store *store, struct entry *entry, const struct store_write *write, struct blob **old,
                    struct error *err)
{
    struct allocator *allocator = memory_exempt_allocator(store->memory);
    struct view matrix = entry->view;
    struct patch *patch = NULL;
    struct blob *copy = NULL;
    entry->last_use_ms = clock_now_ms();
    pthread_mutex_unlock(&store->lock);
    bool ok = make_patch(entry, write, allocator, &patch, err);
    bool is_changed = ok && view_size_bytes(write->view) > 0 &&
                      (ok = blob_fetch(matrix.blob, err) && outwait_or_copy(&matrix, allocator, &copy, err));
    if (is_changed && store->dir && entry_is_lasting(entry))
        ok = data_dir_edit(store->dir,
                           &(struct data_dir_change){entry->owner, entry->name, &matrix, &entry->stamp, .patch = patch},
                           matrix.shape[0], &is_changed, err);

    /* A long reader may have come while the disk worked. The write can no longer fail, so this goes on until it ends.
     */
    while (is_changed && !copy) {
        pthread_mutex_lock(&store->lock);
        bool is_taken = blob_take_patch(matrix.blob, patch);
        if (is_taken)
            *old = turn_install(store, entry, &matrix, entry->ttl_ms / 1000);
        pthread_mutex_unlock(&store->lock);
        if (is_taken) {
            blob_end_hold(matrix.blob, HOLD_BRIEF);
            pthread_mutex_lock(&store->lock);
            return ok;
        }
        outwait_or_copy(&matrix, allocator, &copy, &(struct error){0});
    }
    if (is_changed)
        places_fill(copy->data, patch->places, patch->place_count, patch->bytes->data);
    else
        blob_release(copy);
    patch_free(patch);
    pthread_mutex_lock(&store->lock);
    if (is_changed) {
        matrix.blob = copy;
        *old = turn_install(store, entry, &matrix, entry->ttl_ms / 1000);
        blob_release(copy); /* the entry holds it, so this frees nothing */
    }
    return ok;
}
