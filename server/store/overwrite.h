/* Overwrites rows of a stored matrix: in its file, and in place in memory unless a long reader holds it. */
#pragma once

#include "store/turns.h"

/* During a turn on an entry that has a matrix. The lock is dropped meanwhile. *old is as turn_install() returns it. */
bool turn_overwrite(struct store *store, struct entry *entry, const struct store_write *write, struct blob **old,
                    struct error *err);
