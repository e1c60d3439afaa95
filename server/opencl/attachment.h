/* What stands behind one of a plan's buffers while the plan runs, and how it is filled and emptied. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct attachment {
    void *memory;    /* the cl_mem; NULL if nothing uses the buffer */
    bool is_skipped; /* a derived buffer whose launches need not run */
    char *host;      /* where the buffer's first byte is on the host */
    bool is_uploaded, is_downloaded;
    /* A run of the same blob that the device has. An upload takes from it all of the range, or the start of a run. */
    struct nearby {
        void *memory;
        int64_t offset_bytes, size_bytes;
    } nearby;
};
