/* The host memory budget, and the pool of blocks from which requests and results take their blobs. Any thread. */
#pragma once

#include <stdint.h>

#include "base/blob.h"
#include "base/caller.h"
#include "base/pool.h"
#include "memory/pinner.h"

struct memory;

/* With a pinner, a request that finds no pinned block gets pageable memory; once that is released, the next allocation
   or trim has a worker pin a block in its place. Without one, workers may be NULL. */
struct memory *memory_create(int64_t limit_bytes, const struct pinner *pinner, struct pool *workers, struct error *err);

/* After the last blob is released and the workers have stopped. */
void memory_destroy(struct memory *memory);

/* The blob counts against the budget and the caller, if there is one, until released. Fails as an allocator does.
   Those of a page or more start on a page. */
struct blob *memory_allocate(struct memory *memory, struct caller *caller, size_t size_bytes, struct error *err);

/* Its blobs are exempt from the start: for what the store loads. */
struct allocator *memory_exempt_allocator(struct memory *memory);

/* Counts bytes that live elsewhere, such as a CPU device's scratch. Fails as the allocator does. */
bool memory_reserve(struct memory *memory, struct caller *caller, int64_t size_bytes, struct error *err);
void memory_unreserve(struct memory *memory, struct caller *caller, int64_t size_bytes);

/* For a blob that now serves everyone: it counts against the budget alone. */
void memory_disown(struct memory *memory, struct blob *blob);

/* For a new blob that is unlikely to cross the bus, since pinning one in its place holds up the driver for a while. */
void memory_forgo_pinning(struct memory *memory, struct blob *blob);

/* Takes a blob off the budget, because the store now counts it. Ignores blobs of other allocators. */
void memory_exempt(struct memory *memory, struct blob *blob);

/* Undoes one memory_exempt(), before the store releases the blob. After the last, a blob that others still hold counts
   against the budget again, even past the limit, so that new requests wait for it. */
void memory_end_exemption(struct memory *memory, struct blob *blob);

/* Frees blocks that have lain idle for a while. Call it every so often. */
void memory_trim(struct memory *memory);

/* Bytes in blobs and reservations; and in idle blocks, which only fill what those leave of the limit. */
int64_t memory_used_bytes(struct memory *memory);
int64_t memory_idle_bytes(struct memory *memory);
