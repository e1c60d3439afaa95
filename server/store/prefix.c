/* The store's calls on all the names that have a given prefix. */
#include "base/text.h"
#include "store/rights.h"
#include "store/store.h"

static const struct entry *match_at(const struct store *store, size_t position, const struct caller *owner,
                                    const char *prefix)
{
    const struct entry *entry = position < store->entry_count ? store->entries[position] : NULL;
    return entry && entry->owner == owner && text_starts_with(text_of(entry->name), prefix) ? entry : NULL;
}

bool store_each(struct store *store, const struct identity *who, const char *prefix, store_visitor *visit,
                void *context, struct error *err)
{
    if (!identity_may_read(who, err))
        return false;
    const struct caller *sharer = who->shares && !who->caller->is_operator ? callers_operator(store->callers) : NULL;
    LOCK_SCOPE(&store->lock);
    size_t own_at = table_position(store, who->caller, prefix);
    size_t shared_at = table_position(store, sharer, prefix);
    for (;;) {
        const struct entry *own = match_at(store, own_at, who->caller, prefix);
        const struct entry *shared = match_at(store, shared_at, sharer, prefix);
        if (!own && !shared)
            return true;
        bool is_shared = !own || (shared && strcmp(shared->name, own->name) < 0);
        const struct entry *next = is_shared ? shared : own;
        *(is_shared ? &shared_at : &own_at) += 1;
        if (entry_version(next) && next == entry_to_read(store, who, next->name))
            visit(context, next->name, &next->view, is_shared);
    }
}

/* Advances `name`, which starts out empty, to the next name that holds a matrix. */
static bool find_next(struct store *store, const struct caller *owner, const char *prefix, char *name)
{
    LOCK_SCOPE(&store->lock);
    size_t position = table_position(store, owner, *name ? name : prefix);
    const struct entry *entry;
    while ((entry = match_at(store, position++, owner, prefix)) &&
           (!entry_version(entry) || strcmp(entry->name, name) == 0))
        continue;
    if (entry)
        stpcpy(name, entry->name);
    return entry;
}

/* The deletions are not one commit, since that would need room on a disk that the caller may be trying to clear. */
bool store_delete_each(struct store *store, const struct identity *who, const char *prefix, int64_t *count,
                       struct error *err)
{
    const struct identity unshared = {.caller = who->caller};
    if (!identity_may_write(who, err))
        return false;
    for (char name[MATRIX_NAME_MAX + 1] = ""; find_next(store, who->caller, prefix, name);) {
        if (store_write(store, &unshared, &(struct store_write){.name = name}, 1, &(struct store_receipt){0}, err))
            ++*count;
        else if (err->code != ERROR_NOT_FOUND)
            return false;
    }
    return true;
}
