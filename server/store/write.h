/* One change to a stored matrix, and the condition on which it is made. */
#pragma once

#include "array/view.h"

/* Every change gives a name a new version, which is never zero. Versions begin at a random number, so that one from
   before a restart matches nothing after it. Each caller has its own count, which tells nothing of the others' writes.
 */
struct store_condition {
    /* Asked during the writer's turn, under the store's lock, with version zero if the name holds nothing. NULL for no
       condition. A file that is not loaded has no version, so there any condition fails with conflict. */
    bool (*check)(const void *context, const char *name, uint64_t version, struct error *err);
    const void *context;
};

struct store_write {
    const char *name;
    const struct view *view; /* compact, and of a computable type */
    double ttl_s;            /* zero for a lasting matrix */
    bool appends;            /* adds the view's rows to any matrix that is there, which keeps its type and lifetime */
    struct store_condition condition;
    const struct intervals *at; /* if not NULL: the rows, none empty, that the view's overwrite in that order */
    bool never_waits; /* for a temporary: fail, with nothing changed, rather than wait for the disk or a turn */
};
