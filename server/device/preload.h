/* Uploads the stored matrices ahead of need, where there is room to spare. The owner thread does this when idle. */
#pragma once

#include "device/residency.h"
#include "store/store.h"

struct preload {
    uint64_t change;              /* the store's changes up to this one have been seen */
    struct view matrix;           /* the one being uploaded; one reference */
    struct device_buffer *buffer; /* NULL if no upload is under way */
    int64_t sent_bytes;
    int64_t revision; /* of its blob, when the first part was sent */
};

/* Gives the type and shape of a matrix that has not been seen, if there is one, and may begin to upload it. */
bool preload_begin_next(struct preload *preload, struct store *store, struct residency *residency, struct view *shape);

/* Sends a small part, so that a new job hardly has to wait. Returns false if no upload is under way. */
bool preload_continue(struct preload *preload, struct residency *residency);

/* Frees what an upload holds. That matrix is then the next to be tried. */
void preload_abandon(struct preload *preload, struct residency *residency);
