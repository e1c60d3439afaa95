/* Opens and closes the store, and reads, claims and expires its names. */
#include "store/store.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/files.h"
#include "store/data_dir_load.h"
#include "store/rights.h"

struct store *store_open(const char *data_dir, int64_t limit_bytes, struct memory *memory, struct callers *callers,
                         struct error *err)
{
    struct store *store = allocate_zeroed(sizeof *store, err);
    if (!store)
        return NULL;
    *store = (struct store){memory,
                            callers,
                            .dir = {.fd = -1, .naming_lock = PTHREAD_MUTEX_INITIALIZER},
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .turn_ended = PTHREAD_COND_INITIALIZER,
                            .limit_bytes = limit_bytes};
    if (!data_dir || (data_dir_open(&store->dir, data_dir, err) && data_dir_load(store, err)))
        return store;
    store_close(store);
    return NULL;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    while (store->entry_count > 0) {
        struct entry *entry = store->entries[store->entry_count - 1];
        table_let_go(store, table_install(store, entry, &(struct view){0}, 0));
        table_settle(store, entry);
    }
    free(store->entries);
    close_if_open(&store->dir.fd);
    free(store);
}

bool store_get(struct store *store, const struct identity *who, const char *name, struct view *view, uint64_t *version,
               struct error *err)
{
    if (!identity_may_read(who, err))
        return false;
    LOCK_SCOPE(&store->lock);
    struct entry *entry = entry_to_read(store, who, name);
    if (entry && entry_is_claimed(entry))
        return refuse_claimed(name, err);
    if (!entry || !entry_version(entry))
        return refuse_unknown(name, err);
    if (entry->view.blob->keeper == &lost_keeper)
        return error_set(err, ERROR_NOT_FOUND,
                         "the temporary '%s' was lost when the device that held its only copy failed", name);
    entry->last_use_ms = clock_now_ms();
    *view = view_retain(&entry->view);
    if (version)
        *version = entry->version;
    return true;
}

bool store_get_snapshot(struct store *store, const struct identity *who, const char *name, bool may_wait,
                        struct view *view, uint64_t *version, struct error *err)
{
    /* A patch is taken together with its version. So the version that is found during the hold is that of the bytes. */
    for (struct blob *held = NULL;;) {
        bool is_found = store_get(store, who, name, view, version, err), is_held = is_found && view->blob == held;
        if (held && !is_held)
            blob_end_hold(held, HOLD_LONG);
        blob_release(held);
        if (!is_found)
            return false;
        held = view->blob;
        if (is_held) {
            view->blob = blob_snapshot(held, err);
            blob_release(held);
            return view->blob != NULL;
        }
        if (may_wait)
            blob_hold(held, HOLD_LONG);
        else if (!blob_try_hold(held, HOLD_LONG))
            break;
        view->blob = NULL;
    }
    view_release(view);
    return error_set(err, ERROR_OVERLOADED, "rows of '%s' are about to be overwritten", name);
}

bool store_claim(struct store *store, const struct identity *who, const char *name, int64_t size_bytes,
                 struct claim **claims, struct error *err)
{
    LOCK_SCOPE(&store->lock);
    struct entry *entry = entry_to_write(store, who, name, false, err);
    if (!entry)
        return false;
    struct claim *claim = table_check_room(store, entry, size_bytes, err) ? allocate_zeroed(sizeof *claim, err) : NULL;
    if (claim) {
        *claim = (struct claim){entry, size_bytes, .next = *claims};
        *claims = claim;
        LIST_INSERT_HEAD(&entry->claims, claim, on_entry);
    }
    table_settle(store, entry);
    return claim != NULL;
}

void store_unclaim(struct store *store, struct claim **claims)
{
    for (struct claim *claim; (claim = *claims); free(claim)) {
        LOCK_SCOPE(&store->lock);
        *claims = claim->next;
        LIST_REMOVE(claim, on_entry);
        table_settle(store, claim->entry);
    }
}

bool store_get_newer(struct store *store, struct store_cursor *cursor, struct view *view)
{
    const struct entry *next = NULL;
    LOCK_SCOPE(&store->lock);
    if (!cursor->owner)
        cursor->last_change = store->change_count;
    size_t position = table_position(store, cursor->owner, cursor->name);
    position += !cursor->repeats && table_find(store, cursor->owner, cursor->name);
    while (!next && cursor->seen_change != cursor->last_change && position < store->entry_count) {
        const struct entry *entry = store->entries[position++];
        if (entry_is_lasting(entry) && entry->change > cursor->seen_change && entry->change <= cursor->last_change)
            next = entry;
    }
    cursor->seen_change = next ? cursor->seen_change : cursor->last_change;
    cursor->owner = next ? next->owner : NULL;
    cursor->repeats = false;
    stpcpy(cursor->name, next ? next->name : "");
    if (next)
        *view = view_retain(&next->view);
    return next != NULL;
}

/* A name that another thread moves past this one's place is left for the next call. */
void store_expire(struct store *store)
{
    LOCK_SCOPE(&store->lock);
    for (size_t i = store->entry_count; store->temporary_count > 0 && i-- > 0;) {
        struct entry *entry = i < store->entry_count ? store->entries[i] : NULL;
        if (!entry || !entry_has_expired(entry) || entry->is_being_written)
            continue;
        struct blob *blob = table_install(store, entry, &(struct view){0}, 0);
        table_settle(store, entry);
        pthread_mutex_unlock(&store->lock);
        table_let_go(store, blob);
        pthread_mutex_lock(&store->lock);
    }
}

int64_t store_used_bytes(const struct store *store)
{
    return store->used_bytes;
}
