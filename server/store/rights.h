/* The one way from a caller's name for a matrix to an entry of the store. */
#pragma once

#include "store/turns.h"

/* These two need the lock. The first gives the caller's own entry or else, if it shares, the operator's; or NULL. */
struct entry *entry_to_read(struct store *store, const struct identity *who, const char *name);

/* Its own, which is added if need be. A write that `needs_matrix`, as an append or a removal does, is forbidden where
   the name stands for one of the operator's. */
struct entry *entry_to_write(struct store *store, const struct identity *who, const char *name, bool needs_matrix,
                             struct error *err);
