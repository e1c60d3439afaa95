/* Reference-counted bytes, and the interface through which code asks for them. Any thread. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "base/error.h"

/* The largest base alignment that OpenCL CPU devices ask for to use host memory in place. */
enum { BLOB_ALIGNMENT = 128 };

struct blob {
    void *data; /* aligned to BLOB_ALIGNMENT; not cleared, and never NULL */
    size_t size_bytes;
    atomic_int references;
    atomic_bool stored;    /* the store holds it, so it is immutable and devices may keep copies */
    atomic_uint copied_to; /* a bit for each device that keeps one; starts at zero */
    void (*destroy)(struct blob *blob);
};

struct allocator {
    /* Never blocks. NULL with too_large if the size can never fit, or overloaded if it does not fit now. */
    struct blob *(*allocate)(struct allocator *allocator, size_t size_bytes, struct error *err);
};

/* Plain heap memory under no budget, for self-tests and tools. */
extern struct allocator heap_allocator;

struct blob *blob_allocate(struct allocator *allocator, size_t size_bytes, struct error *err);

/* Both accept NULL. */
struct blob *blob_retain(struct blob *blob);
void blob_release(struct blob *blob);
