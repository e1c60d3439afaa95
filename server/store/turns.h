/*
 * Writers of one name take turns, and a turn covers both the file and the table, so the two always agree. The lock is
 * never held while the disk works or a blob is freed: readers see the old version until the new is durable.
 */
#pragma once

#include <pthread.h>

#include "memory/memory.h"
#include "store/data_dir.h"
#include "store/table.h"
#include "store/write.h"

struct store {
    struct memory *memory;
    struct callers *callers;
    struct data_dir *dir; /* NULL for none */
    pthread_mutex_t lock;
    pthread_cond_t turn_ended;
    struct table table;
    int64_t used_bytes;
    int64_t temporary_count;
    uint64_t change_count;
};

/* Releases the blob that turn_install() returned. Call it without the lock; all the other functions need the lock. */
void store_let_go(struct store *store, struct blob *blob);

/* To avoid deadlock, a writer that takes several turns takes them in order of name. */
void turn_begin(struct store *store, struct entry *entry);
void turn_end(struct store *store, struct entry *entry);

/* Reserves room for the write until the end of the turn. */
bool turn_set_room_aside(struct store *store, struct entry *entry, int64_t size_bytes, struct error *err);

/* Whether replacing the entry's matrix, or removing it if the write has no view, changes data_dir; and if so, how. */
bool turn_changes_file(const struct store *store, struct entry *entry, const struct store_write *write,
                       struct data_dir_change *change);

/* Makes `view`, or nothing if it is NULL, the entry's matrix. Returns the old one's blob, if there was one. */
struct blob *turn_install(struct store *store, struct entry *entry, const struct view *view, double ttl_s);

/* Returns zero if the entry is NULL or holds nothing. */
uint64_t entry_version(const struct entry *entry);

/* Whether it holds a lasting matrix, which has a file if there is a data_dir. */
bool entry_is_lasting(const struct entry *entry);

bool condition_holds(const struct store_condition *condition, const char *name, uint64_t version, struct error *err);
