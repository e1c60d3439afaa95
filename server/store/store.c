/* The store's calls on one name. turns.h says how they keep out of each other's way. */
#include "store/store.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "store/growth.h"
#include "store/overwrite.h"
#include "store/rights.h"

/* The functions from here to admit_loaded() need the lock. */

/* During a turn, replaces the entry's matrix with the write's view, or removes it if that is NULL. The lock is dropped
   while the disk works. */
static bool change(struct store *store, struct entry *entry, const struct store_write *write, struct blob **old,
                   struct error *err)
{
    if (write->view && !turn_set_room_aside(store, entry, view_size_bytes(write->view), err))
        return false;
    bool is_changed = true;
    bool is_durable = true;
    struct data_dir_change file;
    if (turn_changes_file(store, entry, write, &file)) {
        pthread_mutex_unlock(&store->lock);
        is_durable = data_dir_change(store->dir, &file, 1, &is_changed, err);
        pthread_mutex_lock(&store->lock);
    }
    if (is_changed)
        *old = turn_install(store, entry, write->view, write->ttl_s);
    return is_durable;
}

static bool refuse_unknown(const char *name, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "no matrix named '%s' is stored", name);
}

static bool refuse_claimed(const char *name, struct error *err)
{
    return error_set(err, ERROR_NOT_FINISHED, "'%s' is the store target of a job that has not finished", name);
}

/* The caller has the turn, so the entry's matrix cannot change while the lock is dropped. */
static bool append(struct store *store, struct entry *entry, const struct view *rows, struct blob **old,
                   struct error *err)
{
    struct view grown;
    if (!growth_plan(entry->name, &entry->view, rows, &grown, err) ||
        !turn_set_room_aside(store, entry, view_size_bytes(&grown), err))
        return false;
    entry->last_use_ms = clock_now_ms();
    if (grown.shape[0] == entry->view.shape[0])
        return true;
    bool has_file = store->dir && entry->ttl_ms == 0;
    pthread_mutex_unlock(&store->lock);
    bool ok =
        growth_fill(&entry->view, rows, &grown, store->table.limit_bytes, memory_exempt_allocator(store->memory), err);
    bool is_changed = ok;
    if (ok && has_file)
        ok = data_dir_edit(
            store->dir, &(struct data_dir_change){entry->owner, entry->name, &grown, &entry->stamp, .displaces = false},
            entry->view.shape[0], &is_changed, err);
    if (!is_changed)
        view_release(&grown);
    pthread_mutex_lock(&store->lock);
    if (is_changed)
        *old = turn_install(store, entry, &grown, entry->ttl_ms / 1000);
    view_release(&grown); /* the entry holds it, so this frees nothing */
    return ok;
}

static bool write_in_turn(struct store *store, struct entry *entry, const struct store_write *write,
                          struct store_receipt *receipt, struct blob **old, struct error *err)
{
    uint64_t version = entry_version(entry);
    bool grows = write->appends && version != 0;
    *receipt = (struct store_receipt){.existed = version != 0, .first_row = grows ? entry->view.shape[0] : 0};
    if ((write->appends || write->at) && entry->claim_count > 0)
        return refuse_claimed(entry->name, err);
    if (write->at && version == 0)
        return refuse_unknown(entry->name, err);
    if (write->appends && !grows && write->view->rank == 0)
        return error_set(err, ERROR_SHAPE_MISMATCH, "a single number has no rows to begin '%s' with", entry->name);
    if (!condition_holds(&write->condition, entry->name, version, err) ||
        !(write->at ? turn_overwrite(store, entry, write, old, err)
          : grows   ? append(store, entry, write->view, old, err)
                    : change(store, entry, write, old, err)))
        return false;
    receipt->version = entry->version;
    receipt->matrix = entry->view;
    receipt->matrix.blob = NULL;
    return true;
}

/* These two run before any other thread knows the store. */
static bool admit_loaded(void *context, struct caller *owner, const char *name, int64_t size_bytes, struct error *err)
{
    struct store *store = context;
    struct entry *entry = table_find_or_add(&store->table, owner, name, err);
    bool fits = entry && table_check_room(&store->table, entry, size_bytes, err);
    if (entry)
        table_settle(&store->table, entry);
    return fits;
}

static bool keep_loaded(void *context, struct caller *owner, const char *name, const struct view *view,
                        struct file_stamp stamp, struct error *err)
{
    struct store *store = context;
    struct entry *entry = table_find_or_add(&store->table, owner, name, err);
    if (entry) {
        entry->stamp = stamp;
        turn_install(store, entry, view, 0);
        table_settle(&store->table, entry);
    }
    return entry != NULL;
}

struct store *store_open(const char *data_dir, int64_t limit_bytes, struct memory *memory, struct callers *callers,
                         struct error *err)
{
    struct store *store = allocate_zeroed(sizeof *store, err);
    if (!store)
        return NULL;
    store->memory = memory;
    store->callers = callers;
    store->table.limit_bytes = limit_bytes;
    pthread_mutex_init(&store->lock, NULL);
    pthread_cond_init(&store->turn_ended, NULL);
    if (!data_dir)
        return store;
    const struct data_dir_loader loader = {memory_exempt_allocator(memory), callers, admit_loaded, keep_loaded, store};
    store->dir = data_dir_open(data_dir, err);
    if (!store->dir || !data_dir_load(store->dir, &loader, err)) {
        store_close(store);
        return NULL;
    }
    return store;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    while (store->table.count > 0) {
        struct entry *entry = store->table.entries[store->table.count - 1];
        store_let_go(store, turn_install(store, entry, NULL, 0));
        entry->claim_count = 0;
        table_settle(&store->table, entry);
    }
    free(store->table.entries);
    data_dir_close(store->dir);
    pthread_cond_destroy(&store->turn_ended);
    pthread_mutex_destroy(&store->lock);
    free(store);
}

bool store_write(struct store *store, const struct identity *who, const struct store_write *write,
                 struct store_receipt *receipt, struct error *err)
{
    struct blob *old = NULL;
    bool ok = false;
    pthread_mutex_lock(&store->lock);
    /* As for a DELETE, an absent name must not need room. */
    bool may_exist = !write->at || entry_to_read(store, who, write->name) || refuse_unknown(write->name, err);
    struct entry *entry = may_exist ? entry_to_write(store, who, write->name, write->appends || write->at, err) : NULL;
    if (entry && write->never_waits && (entry->writers > 0 || entry_is_lasting(entry))) {
        error_format(err, ERROR_OVERLOADED, "writing '%s' would have to wait", write->name);
    } else if (entry) {
        turn_begin(store, entry);
        ok = write_in_turn(store, entry, write, receipt, &old, err);
        turn_end(store, entry);
    }
    pthread_mutex_unlock(&store->lock);
    store_let_go(store, old);
    return ok;
}

bool store_delete(struct store *store, const struct identity *who, const char *name,
                  const struct store_condition *condition, struct error *err)
{
    struct blob *old = NULL;
    pthread_mutex_lock(&store->lock);
    bool may_exist = entry_to_read(store, who, name); /* or a full store would have to find room for the name */
    struct entry *entry = may_exist ? entry_to_write(store, who, name, true, err) : NULL;
    if (entry)
        turn_begin(store, entry);
    uint64_t version = entry_version(entry);
    const struct store_write removal = {.name = name,
                                        .condition = condition ? *condition : (struct store_condition){0}};
    bool ok = version
                  ? condition_holds(&removal.condition, name, version, err) && change(store, entry, &removal, &old, err)
                  : (entry || !may_exist) && identity_may_write(who, err) && refuse_unknown(name, err);
    if (entry)
        turn_end(store, entry);
    pthread_mutex_unlock(&store->lock);
    store_let_go(store, old);
    return ok;
}

bool store_get(struct store *store, const struct identity *who, const char *name, struct view *view, uint64_t *version,
               struct error *err)
{
    if (!identity_may_read(who, err))
        return false;
    pthread_mutex_lock(&store->lock);
    double now_ms = clock_now_ms();
    struct entry *entry = entry_to_read(store, who, name);
    bool is_claimed = entry && entry->claim_count > 0;
    bool is_found = entry && !is_claimed && entry_has_matrix(entry, now_ms);
    bool is_lost = is_found && entry->view.blob->keeper == &lost_keeper;
    if (is_found && !is_lost) {
        entry->last_use_ms = now_ms;
        *view = view_retain(&entry->view);
        if (version)
            *version = entry->version;
    }
    pthread_mutex_unlock(&store->lock);
    if (is_claimed)
        return refuse_claimed(name, err);
    if (is_lost)
        return error_set(err, ERROR_NOT_FOUND,
                         "the temporary '%s' was lost when the device that held its only copy failed", name);
    return is_found || refuse_unknown(name, err);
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
                 struct error *err)
{
    pthread_mutex_lock(&store->lock);
    struct entry *entry = entry_to_write(store, who, name, false, err);
    bool ok =
        entry && table_check_room(&store->table, entry, size_bytes, err) && entry_add_claim(entry, size_bytes, err);
    if (entry)
        table_settle(&store->table, entry);
    pthread_mutex_unlock(&store->lock);
    return ok;
}

void store_unclaim(struct store *store, const struct identity *who, const char *name, int64_t size_bytes)
{
    pthread_mutex_lock(&store->lock);
    struct entry *entry = table_find(&store->table, who->caller, name);
    if (entry) {
        entry_remove_claim(entry, size_bytes);
        table_settle(&store->table, entry);
    }
    pthread_mutex_unlock(&store->lock);
}

bool store_get_newer(struct store *store, struct store_cursor *cursor, struct view *view)
{
    const struct entry *next = NULL;
    pthread_mutex_lock(&store->lock);
    if (!cursor->owner)
        cursor->last_change = store->change_count;
    size_t position = table_position(&store->table, cursor->owner, cursor->name);
    position += !cursor->repeats && table_find(&store->table, cursor->owner, cursor->name);
    while (!next && cursor->seen_change != cursor->last_change && position < store->table.count) {
        const struct entry *entry = store->table.entries[position++];
        if (entry_is_lasting(entry) && entry->change > cursor->seen_change && entry->change <= cursor->last_change)
            next = entry;
    }
    cursor->seen_change = next ? cursor->seen_change : cursor->last_change;
    cursor->owner = next ? next->owner : NULL;
    cursor->repeats = false;
    stpcpy(cursor->name, next ? next->name : "");
    if (next)
        *view = view_retain(&next->view);
    pthread_mutex_unlock(&store->lock);
    return next != NULL;
}

void store_expire(struct store *store)
{
    pthread_mutex_lock(&store->lock);
    double now_ms = clock_now_ms();
    for (size_t i = 0; store->temporary_count > 0 && i < store->table.count;) {
        struct entry *entry = store->table.entries[i++];
        if (!entry_has_expired(entry, now_ms) || entry->is_being_written)
            continue;
        const struct caller *owner = entry->owner; /* only compared, so it may be gone by then */
        char name[sizeof entry->name];
        memcpy(name, entry->name, sizeof name);
        struct blob *blob = turn_install(store, entry, NULL, 0);
        table_settle(&store->table, entry);
        pthread_mutex_unlock(&store->lock);
        store_let_go(store, blob);
        pthread_mutex_lock(&store->lock);
        i = table_position(&store->table, owner, name);
    }
    pthread_mutex_unlock(&store->lock);
}

int64_t store_used_bytes(struct store *store)
{
    pthread_mutex_lock(&store->lock);
    int64_t used_bytes = store->used_bytes;
    pthread_mutex_unlock(&store->lock);
    return used_bytes;
}
