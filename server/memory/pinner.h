/* The callbacks with which memory is page-locked, so that this folder need not know about devices. */
#pragma once

#include <stddef.h>

/* A GPU reads page-locked (pinned) memory several times faster. Both calls are slow, so only workers make them. */
struct pinner {
    void *(*pin)(void *context, void *data, size_t size_bytes); /* gives a handle, or NULL on failure */
    void (*unpin)(void *handle);
    void *context;
};
