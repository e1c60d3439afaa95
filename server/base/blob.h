/* Reference-counted bytes, and the interface through which code asks for them. Any thread. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "base/error.h"

/* The largest base alignment that OpenCL CPU devices ask for to use host memory in place. */
enum { BLOB_ALIGNMENT = 128 };

struct blob {
    void *data; /* aligned and padded to BLOB_ALIGNMENT; not cleared, and never NULL */
    size_t size_bytes;
    atomic_int references;
    bool is_region;     /* a caller may change it at any moment, so what is read twice may differ; it is never stored */
    atomic_bool stored; /* the store has taken it, so its filled bytes never change and devices may keep copies */
    atomic_int copies;  /* how many of the references belong to such copies */
    atomic_uint held_by;       /* if stored: the DTYPE_BITs of narrower types that are known to hold all its values */
    atomic_size_t grown_bytes; /* how far appends have filled it; zero if none has */
    struct keeper *_Atomic keeper; /* NULL once `data` is valid; until then, the device that alone has the bytes */
    void (*destroy)(struct blob *blob);
};

struct keeper {
    bool (*fetch)(struct keeper *keeper, struct blob *blob, struct error *err);
};

/* The keeper of bytes whose device has failed. Fetching from it is a not_found. */
extern struct keeper lost_keeper;

struct allocator {
    /* Never blocks. NULL with too_large if the size can never fit, or overloaded if it does not fit now. */
    struct blob *(*allocate)(struct allocator *allocator, size_t size_bytes, struct error *err);
};

/* Plain heap memory under no budget, for self-tests and tools. */
extern struct allocator heap_allocator;

struct blob *blob_allocate(struct allocator *allocator, size_t size_bytes, struct error *err);

/* Makes `data` valid. Host code calls it before it reads a stored blob. With a keeper it waits, so it is for workers.
 */
bool blob_fetch(struct blob *blob, struct error *err);

/* Both accept NULL. */
struct blob *blob_retain(struct blob *blob);
void blob_release(struct blob *blob);
