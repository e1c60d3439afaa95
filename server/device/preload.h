/* Goes through the stored matrices, and uploads each where there is room to spare. The owner's thread, when idle. */
#pragma once

#include "device/residency.h"
#include "store/store.h"

struct preload {
    uint64_t change;              /* the store's changes up to this one have been seen */
    struct view matrix;           /* that is on its way; one reference */
    struct device_buffer *buffer; /* NULL if none is */
    int64_t sent_bytes;
    int64_t revision; /* of its blob, when the first part was sent */
};

/* Gives the type and shape of a matrix that has not been seen, if there is one, and may begin to upload it. */
bool preload_begin_next(struct preload *preload, struct store *store, struct residency *residency, struct view *shape);

/* Sends a small part, so that a job which comes meanwhile hardly waits. False if no upload is under way. */
bool preload_continue(struct preload *preload, struct residency *residency);

/* Frees what an upload holds. That matrix is then the next again. */
void preload_abandon(struct preload *preload, struct residency *residency);
