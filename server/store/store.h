/* Stored matrices: immutable versions by name, in memory and optionally as .npy files. Each caller has names of its
 * own, and rights.h says which of them an identity reaches. Any thread. */
#pragma once

#include "base/caller.h"
#include "memory/memory.h"
#include "request/request.h"

struct store;

/* Locks data_dir, which may be NULL, and loads its files. */
struct store *store_open(const char *data_dir, int64_t limit_bytes, struct memory *memory, struct callers *callers,
                         struct error *err);
void store_close(struct store *store);

/* Every change gives a name a new version, which is never zero. Versions begin at a random number, so that one from
   before a restart matches nothing after it. Each caller has its own count, which tells nothing of others' writes. */
struct store_condition {
    /* Asked during the writer's turn, under the store's lock, with version zero if the name holds nothing. NULL for no
       condition. A file that is not loaded has no version, so there any condition fails with conflict. */
    bool (*check)(const void *context, const char *name, uint64_t version, struct error *err);
    const void *context;
};

struct store_write {
    const char *name;
    const struct view *view; /* compact, and of a computable type; NULL to remove the matrix */
    double ttl_s;            /* zero for a lasting matrix */
    bool appends;            /* adds the view's rows to any matrix that is there, which keeps its type and lifetime */
    struct store_condition condition;
    const struct intervals *at; /* if not NULL: the rows, none empty, that the view's overwrite in that order */
    bool never_waits; /* for a temporary: fail, with nothing changed, rather than wait for the disk or a turn */
};

/* Of the last write, except that `existed` is for any. */
struct store_receipt {
    bool existed;
    uint64_t version;
    struct view matrix; /* the type and shape that the name now has; no blob */
    int64_t first_row;  /* of those appended */
};

/* Makes all of the writes or none, even across a crash, and readers see them all at once.
   Their names must be distinct and in strcmp() order, and an append or an overwrite must come alone. It may keep
   references to the views, and then marks their blobs `stored`. May wait for the disk, so call it on a worker. */
bool store_write(struct store *store, const struct identity *who, const struct store_write *writes, int count,
                 struct store_receipt *receipt, struct error *err);

/* Never waits for the disk. On success *view holds a reference; it is row-major, and its blob may be longer than it is.
   Fails with not_found, or not_finished while claimed. `version` may be NULL. */
bool store_get(struct store *store, const struct identity *who, const char *name, struct view *view, uint64_t *version,
               struct error *err);

/* For a matrix's own bytes to be sent: the view stays as that version was, whatever is overwritten. Where that takes
   waiting for a device and it may not wait, it fails with overloaded. */
bool store_get_snapshot(struct store *store, const struct identity *who, const char *name, bool may_wait,
                        struct view *view, uint64_t *version, struct error *err);

/* Marks a name as the target of an unfinished async job, and keeps room under it for a result of size_bytes, whatever
   happens to the name meanwhile. Fails with store_full. The claim joins the job's list, which starts as NULL, and
   store_unclaim() ends all on that. Neither call frees a blob or waits for the disk. */
struct claim;
bool store_claim(struct store *store, const struct identity *who, const char *name, int64_t size_bytes,
                 struct claim **claims, struct error *err);
void store_unclaim(struct store *store, struct claim **claims);

typedef void store_visitor(void *context, const char *name, const struct view *view, bool is_shared);

/* Visits the matrices with this prefix that the caller can read, in order of name, under the store's lock. */
bool store_each(struct store *store, const struct identity *who, const char *prefix, store_visitor *visit,
                void *context, struct error *err);

/* Deletes the caller's own matrices with this prefix, one by one, and counts them. May wait for the disk. */
bool store_delete_each(struct store *store, const struct identity *who, const char *prefix, int64_t *count,
                       struct error *err);

/* A place in a round through all callers' names. Each round gives what was written since the one before it began. */
struct store_cursor {
    uint64_t seen_change, last_change; /* the round is for the store's changes between these */
    const struct caller *owner;        /* only compared; NULL between rounds */
    char name[MATRIX_NAME_MAX + 1];
    bool repeats; /* set this to be given the same matrix again */
};

/* Gives, as store_get() does, the round's next lasting matrix, or false at its end. Quick if nothing has changed. */
bool store_get_newer(struct store *store, struct store_cursor *cursor, struct view *view);

/* Drops temporaries that have expired. Call it periodically. */
void store_expire(struct store *store);

int64_t store_used_bytes(const struct store *store);
