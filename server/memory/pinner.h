/* How the pool page-locks its blocks, without knowing the device. */
#pragma once

#include <stddef.h>

/* Page-locked memory, which a GPU reads several times faster. Both calls are slow, so only workers make them. */
struct pinner {
    void *(*pin)(void *context, void *data, size_t size_bytes); /* gives a handle, or NULL on failure */
    void (*unpin)(void *handle);
    void *context;
};
