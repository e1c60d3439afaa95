/* The device memory behind one of a plan's buffers during a run, and whether it is uploaded or downloaded. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/interval.h"

struct attachment {
    void *memory;    /* the cl_mem; NULL if nothing uses the buffer */
    bool is_skipped; /* a derived buffer whose launches need not run */
    char *host;      /* where the buffer's first byte is on the host */
    bool is_uploaded, is_downloaded;
    struct intervals stale; /* if there are any: the buffer is a resident copy, and only these rows need filling */
    /* A range of the same blob that the device already has. An upload copies from it all of its bytes, or the first. */
    struct nearby {
        void *memory;
        int64_t offset_bytes, size_bytes;
    } nearby;
};
