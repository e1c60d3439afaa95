/* A region: a blob in a sealed file that a caller maps too. Any thread. */
#pragma once

#include "memory/memory.h"
#include "memory/pinner.h"

/* Takes regions whose last reference has gone. Unmapping may free every page, which is too slow for most threads. */
struct region_bin {
    struct memory *memory;
    int wakeup; /* an eventfd, written after each */
    struct region *_Atomic first;
};

/* Counts against the budget until released, and fails as the allocator does. The caller closes *descriptor. */
struct blob *region_create(struct region_bin *bin, struct caller *caller, int64_t size_bytes, int *descriptor,
                           struct error *err);

/* As blob_release(), but the pages are freed even while the caller maps them. It then reads zeros. */
void region_discard(struct blob *region);

void region_bin_empty(struct region_bin *bin);

/* How one device locks pages in place. A pin serves only the context that made it. */
struct region_pinner {
    int slot;           /* the device's, below REGION_PIN_SLOTS */
    int64_t generation; /* of its context, from 1 up */
    struct pinner calls;
};

enum { REGION_PIN_SLOTS = 32 };

/* Whether pinning has been tried for this context. One that failed leaves transfers slower, and nothing worse. */
bool region_is_pinned(const struct blob *region, const struct region_pinner *pinner);

/* Both are slow. The second drops a pin of an earlier context, which would keep that alive. */
void region_pin(struct blob *region, const struct region_pinner *pinner);
void region_drop_old_pin(struct blob *region, const struct region_pinner *pinner);
