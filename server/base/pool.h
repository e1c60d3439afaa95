/* A fixed set of threads for work that network and device threads must not do. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* A piece of work. It is embedded in the object that it works on, so submitting allocates nothing and cannot fail. The
   limits on those objects bound the queue's length. */
struct errand {
    void (*run)(void *context);
    void *context;
    struct errand *next;
    const void *owner; /* only compared */
    uint64_t round;
};

struct pool;

struct pool *pool_create(const char *thread_name, int thread_count, struct error *err);

/* Any thread may submit. One owner's errands start in order, and owners take turns, so that none waits behind another's
   backlog. The pool does not touch an errand after it has started. */
void pool_submit_for(struct pool *pool, const void *owner, struct errand *errand, void (*run)(void *context),
                     void *context);

static inline void pool_submit(struct pool *pool, struct errand *errand, void (*run)(void *context), void *context)
{
    pool_submit_for(pool, NULL, errand, run, context);
}

/* A pool of one thread, which runs `loop`. Tell the loop to return before destroying the pool. */
struct pool *pool_start_loop(const char *thread_name, void (*loop)(void *context), void *context, struct error *err);

/* Runs what is queued, then joins the threads. Accepts NULL. */
void pool_destroy(struct pool *pool);
