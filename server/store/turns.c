#include "store/turns.h"

#include "base/clock.h"

void store_let_go(struct store *store, struct blob *blob)
{
    if (blob)
        memory_end_exemption(store->memory, blob);
    blob_release(blob);
}

struct blob *turn_install(struct store *store, struct entry *entry, const struct view *view, double ttl_s)
{
    struct blob *old = entry->view.blob;
    int64_t old_bytes = entry_held_bytes(entry);
    store->temporary_count -= entry->ttl_ms > 0;
    entry->view = view ? view_retain(view) : (struct view){0};
    entry->change = ++store->change_count;
    entry->version = ++entry->owner->last_version;
    entry->ttl_ms = ttl_s * 1000;
    entry->last_use_ms = clock_now_ms();
    store->used_bytes += entry_held_bytes(entry) - old_bytes;
    entry->owner->store_bytes += entry_held_bytes(entry) - old_bytes;
    store->temporary_count += entry->ttl_ms > 0;
    if (view) {
        view->blob->stored = true;
        memory_exempt(store->memory, view->blob);
    }
    return old;
}

void turn_begin(struct store *store, struct entry *entry)
{
    entry->writers++;
    while (entry->is_being_written)
        pthread_cond_wait(&store->turn_ended, &store->lock);
    entry->is_being_written = true;
}

void turn_end(struct store *store, struct entry *entry)
{
    entry->is_being_written = false;
    entry->incoming_bytes = 0;
    if (--entry->writers > 0)
        pthread_cond_broadcast(&store->turn_ended);
    table_settle(&store->table, entry);
}

bool turn_set_room_aside(struct store *store, struct entry *entry, int64_t size_bytes, struct error *err)
{
    if (!table_check_room(&store->table, entry, size_bytes, err))
        return false;
    entry->incoming_bytes = size_bytes;
    table_settle(&store->table, entry);
    return true;
}

/* A lasting matrix that is replaced by a temporary loses its file, or it would come back after a restart. */
bool turn_changes_file(const struct store *store, struct entry *entry, const struct store_write *write,
                       struct data_dir_change *change)
{
    *change = (struct data_dir_change){entry->owner, entry->name, write->ttl_s == 0 ? write->view : NULL, &entry->stamp,
                                       .displaces = !write->appends && !write->condition.check};
    return store->dir && (change->view || entry_is_lasting(entry));
}

uint64_t entry_version(const struct entry *entry)
{
    return entry_has_matrix(entry, clock_now_ms()) ? entry->version : 0;
}

bool condition_holds(const struct store_condition *condition, const char *name, uint64_t version, struct error *err)
{
    return !condition->check || condition->check(condition->context, name, version, err);
}

bool entry_is_lasting(const struct entry *entry)
{
    return view_is_present(&entry->view) && entry->ttl_ms == 0;
}
