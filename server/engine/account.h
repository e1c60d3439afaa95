/* A caller's way to the engine's memory, and to the names of matrices and regions. */
#pragma once

#include "engine/state.h"

/* It borrows the caller. */
struct account {
    struct allocator allocator; /* first, so that an allocator is its account */
    struct engine *engine;
    struct identity identity; /* with no caller for a batch, whose memory counts against nobody */
};

struct account engine_account(struct engine *engine, struct identity identity);

/* Counts bytes that live outside the allocator's blobs against the same budget, and fails as it does. */
bool account_reserve(const struct account *account, int64_t size_bytes, struct error *err);
void account_unreserve(const struct account *account, int64_t size_bytes);

/* The most that it could ever hold at once, and the name of that limit. */
int64_t account_limit_bytes(const struct account *account);
const char *account_limit_name(const struct account *account);

/* Stored matrices and regions. It borrows the account. */
struct matrix_source account_matrices(struct account *account);

/* too_large if a job could never have this much at once. */
bool account_could_ever_hold(const struct account *account, int64_t need_bytes, struct error *err);
