/* A device's buffers, for its owner thread alone. Idle ones are reused, since a driver is slow to create one. */
#pragma once

#include "opencl/context.h"

struct device_buffer {
    void *memory; /* the cl_mem */
    int64_t size_bytes;
    int users;
    bool is_in_place; /* it is the host's own memory */
    bool is_resident; /* it is a resident copy, and so does not become idle when it has no users */
    double idle_since_ms;
    struct device_buffer *next_idle;
};

struct buffer_pool {
    struct context *context;
    struct device_counters *counters;
    int64_t limit_bytes, total_bytes, in_use_bytes;
    struct device_buffer *idle; /* the most recently used first */
};

enum { POOL_SLACK_DIVISOR = 8 }; /* a reused buffer may be larger by this part, unless it must be exact */

/* Each returns a buffer that counts as in use. The first returns NULL if no idle buffer has that size. */
struct device_buffer *buffer_pool_reuse(struct buffer_pool *pool, int64_t size_bytes, bool is_exact);
struct device_buffer *buffer_pool_create(struct buffer_pool *pool, int64_t size_bytes, void *host, struct error *err);

struct device_buffer *buffer_pool_use(struct buffer_pool *pool, struct device_buffer *buffer);

/* No command may still be using the buffer. Accepts NULL. */
void buffer_pool_give_back(struct buffer_pool *pool, struct device_buffer *buffer);

/* Frees the buffer that has been idle longest; false if there is none. */
bool buffer_pool_free_oldest(struct buffer_pool *pool);

void buffer_pool_trim(struct buffer_pool *pool, double most_idle_ms);
