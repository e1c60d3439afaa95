/* One request's use of the host memory budget, until it becomes a job. One thread at a time. */
#pragma once

#include "http/net/service.h"

struct budget {
    struct allocator allocator; /* first, so that an allocator is its budget */
    struct engine *engine;
    int64_t limit_bytes;
    int64_t held_bytes; /* grows with each blob; the owner lowers it after releasing some */
};

/* Its allocator fails with too_large, not overloaded, when the request would not fit even with the daemon to itself. */
void budget_init(struct budget *budget, const struct service *service);

/* The blob_grower for that allocator. */
bool budget_grow(struct allocator *allocator, struct blob **blob, size_t size_bytes, struct error *err);
