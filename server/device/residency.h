/*
 * A device's one table of copies of stored matrices: plain or derived, by version, range and layout. A version is a
 * blob, which its copies keep alive until they are all that does. The owner's thread, except where noted.
 */
#pragma once

#include <pthread.h>

#include "base/blob.h"
#include "device/buffer_pool.h"
#include "launch/plan.h"

struct residency {
    struct buffer_pool pool;
    struct keeper *keeper; /* for the blobs that only this device has */
    pthread_mutex_t lock;  /* guards the list */
    struct copy *copies;   /* the most recently used first */
    int copy_count;
};

/* In these, `described` gives the range of the blob and the layout. */

/* On a device with its own memory: the copy's buffer, now in use, or NULL. It must not be written. */
struct device_buffer *residency_use(struct residency *residency, const struct blob *source,
                                    const struct plan_buffer *described);

/* The same for the plain copy that has most of the range from its start, if that is no larger than most_bytes or is in
   use anyway. Gives what it holds. */
struct device_buffer *residency_use_nearby(struct residency *residency, const struct blob *source, struct range wanted,
                                           int64_t most_bytes, struct range *held);

bool residency_is_in_use(struct residency *residency, const struct blob *source, const struct plan_buffer *described);

/* Keeps a filled buffer as that copy, if there is none yet. It must still be given back. With is_only, the blob's own
   bytes are not valid from now until they are fetched. False when out of memory. */
bool residency_keep(struct residency *residency, struct blob *source, const struct plan_buffer *described,
                    struct device_buffer *buffer, bool is_only);

/* On a device that shares the host's memory a copy is a blob, which needs no room beyond the budget's. Finding one
   gives a reference, from any thread. */
struct blob *residency_find_in_host(struct residency *residency, const struct blob *source,
                                    const struct plan_buffer *described);
void residency_keep_in_host(struct residency *residency, struct blob *source, const struct plan_buffer *described,
                            struct blob *bytes);

/* Any thread. Frees the least recently used such copy that no job has; false if there is none. */
bool residency_shed(struct residency *residency);

/* Any thread. Whether there is any copy of the blob. */
bool residency_has(struct residency *residency, const struct blob *source);

/* A buffer in use, with undefined contents, for which it evicts what it must. One for a matrix that grows is a little
   larger where there is room, so that it can serve again after further appends. */
struct device_buffer *residency_allocate(struct residency *residency, int64_t size_bytes, bool grows,
                                         struct error *err);

/* For a copy that no job has asked for yet: a buffer in use if nothing need be evicted, and jobs are left plenty of
   room; otherwise NULL. Such a copy is kept as the first to go. */
struct device_buffer *residency_allocate_spare(struct residency *residency, int64_t size_bytes);
void residency_keep_spare(struct residency *residency, struct blob *source, const struct plan_buffer *described,
                          struct device_buffer *buffer);

/* Makes the blob's own bytes valid, if this device alone has them. */
bool residency_write_back(struct residency *residency, struct blob *source, struct error *err);

/* Frees all that is not in use, after writing back. */
bool residency_evict_all(struct residency *residency, struct error *err);

/* Frees copies whose matrices are gone, and buffers long idle. */
void residency_trim(struct residency *residency);

/* When nothing is in use and the context is going: frees everything. What only this device had is lost. */
void residency_abandon(struct residency *residency);
