/* An account gives one caller access to the engine's memory, and to its matrices and regions by name. */
#pragma once

#include "engine/state.h"

/* An account holds no reference to its caller. */
struct account {
    struct allocator allocator; /* first, so that an allocator pointer casts to its account */
    struct engine *engine;
    struct identity identity; /* with no caller for a batch, whose memory counts against nobody */
};

struct account engine_account(struct engine *engine, struct identity identity);

/* Counts bytes that live outside the allocator's blobs against the same budget, and fails as it does. */
bool account_reserve(const struct account *account, int64_t size_bytes, struct error *err);
void account_unreserve(const struct account *account, int64_t size_bytes);

/* The most memory that the caller could ever hold at once, and the name of the setting that limits it. */
int64_t account_limit_bytes(const struct account *account);
const char *account_limit_name(const struct account *account);

/* Stored matrices and regions. It borrows the account. */
struct matrix_source account_matrices(struct account *account);

/* Fails with too_large if a job could never have this much memory at once. */
bool account_could_ever_hold(const struct account *account, int64_t need_bytes, struct error *err);
