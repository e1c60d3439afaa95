/* Writes several names atomically: every turn is taken, and every check passed, before anything changes. */
#include <stdlib.h>

#include "store/rights.h"
#include "store/store.h"

struct pending_write {
    struct entry *entry;
    struct blob *old;
};

struct write_group {
    const struct identity *who;
    const struct store_write *writes;
    int count, turn_count, file_count;
    struct pending_write *pending;
    struct data_dir_change *files;
    bool any_existed;
};

static bool prepare_next(struct store *store, struct write_group *group, struct error *err)
{
    const struct store_write *write = &group->writes[group->turn_count];
    struct entry *entry = entry_to_write(store, group->who, write->name, false, err);
    if (!entry)
        return false;
    turn_begin(store, entry);
    group->pending[group->turn_count++].entry = entry;
    uint64_t version = entry_version(entry);
    group->any_existed |= version != 0;
    group->file_count += turn_changes_file(store, entry, write, &group->files[group->file_count]);
    return condition_holds(&write->condition, write->name, version, err) &&
           turn_set_room_aside(store, entry, view_size_bytes(write->view), err);
}

static bool write_group(struct store *store, struct write_group *group, struct error *err)
{
    while (group->turn_count < group->count)
        if (!prepare_next(store, group, err))
            return false;
    bool is_changed = true, is_durable = true;
    if (group->file_count > 0) {
        pthread_mutex_unlock(&store->lock);
        is_durable = data_dir_change(store->dir, group->files, group->file_count, &is_changed, err);
        pthread_mutex_lock(&store->lock);
    }
    for (int i = 0; is_changed && i < group->count; i++)
        group->pending[i].old =
            turn_install(store, group->pending[i].entry, group->writes[i].view, group->writes[i].ttl_s);
    return is_durable;
}

bool store_write_all(struct store *store, const struct identity *who, const struct store_write *writes, int count,
                     bool *any_existed, struct error *err)
{
    struct write_group group = {.who = who,
                                .writes = writes,
                                .count = count,
                                .pending = calloc((size_t)count, sizeof *group.pending),
                                .files = calloc((size_t)count, sizeof *group.files)};
    pthread_mutex_lock(&store->lock);
    bool ok = group.pending && group.files ? write_group(store, &group, err) : error_out_of_memory(err);
    for (int i = 0; i < group.turn_count; i++)
        turn_end(store, group.pending[i].entry);
    pthread_mutex_unlock(&store->lock);
    for (int i = 0; i < group.turn_count; i++)
        store_let_go(store, group.pending[i].old);
    *any_existed = group.any_existed;
    free(group.pending);
    free(group.files);
    return ok;
}
