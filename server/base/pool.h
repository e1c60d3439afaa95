/* A fixed set of threads for work that network and device threads must not do. */
#pragma once

#include "base/error.h"

/* A piece of work. It is embedded in the object that it works on, so submitting allocates nothing and cannot fail. The
   limits on those objects bound the queue's length. */
struct errand {
    void (*run)(void *context);
    void *context;
    struct errand *next;
};

struct pool;

struct pool *pool_create(const char *thread_name, int thread_count, struct error *err);

/* Any thread may submit. Errands start in order, and the pool does not touch one after it has started. */
void pool_submit(struct pool *pool, struct errand *errand, void (*run)(void *context), void *context);

/* A pool of one thread, which runs `loop`. Tell the loop to return before destroying the pool. */
struct pool *pool_start_loop(const char *thread_name, void (*loop)(void *context), void *context, struct error *err);

/* Runs what is queued, then joins the threads. Accepts NULL. */
void pool_destroy(struct pool *pool);
