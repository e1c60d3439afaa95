#include "base/pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/lock.h"

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct errand *first, *last;
    uint64_t round;     /* of the errand that started last */
    struct errand loop; /* of pool_start_loop() */
    bool stopping;
    int thread_count;
    pthread_t threads[];
};

static void *work(void *context)
{
    struct pool *pool = context;
    LOCK_SCOPE(&pool->lock);
    while (pool->first || !pool->stopping) {
        if (!pool->first) {
            pthread_cond_wait(&pool->has_work, &pool->lock);
            continue;
        }
        struct errand errand = *pool->first;
        pool->first = errand.next;
        pool->round = errand.round;
        pthread_mutex_unlock(&pool->lock);
        errand.run(errand.context);
        pthread_mutex_lock(&pool->lock);
    }
    return NULL;
}

struct pool *pool_create(const char *thread_name, int thread_count, struct error *err)
{
    struct pool *pool = allocate_zeroed(sizeof *pool + (size_t)thread_count * sizeof(pthread_t), err);
    if (!pool)
        return NULL;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->has_work, NULL);
    for (; pool->thread_count < thread_count; pool->thread_count++) {
        int status = pthread_create(&pool->threads[pool->thread_count], NULL, work, pool);
        if (status != 0) {
            error_format(err, ERROR_INTERNAL, "cannot start a %s thread: %s", thread_name, strerror(status));
            pool_destroy(pool);
            return NULL;
        }
        pthread_setname_np(pool->threads[pool->thread_count], thread_name);
    }
    return pool;
}

/* The link before which an errand goes: one round after its owner's last, or in the next round if it has none. */
static struct errand **find_place(struct pool *pool, struct errand *errand)
{
    struct errand *previous = pool->first && pool->last->owner == errand->owner ? pool->last : NULL;
    for (struct errand *other = previous ? NULL : pool->first; other; other = other->next)
        previous = other->owner == errand->owner ? other : previous;
    errand->round = (previous ? previous->round : pool->round) + 1;
    struct errand **link = previous ? &previous->next : &pool->first;
    while (*link && (*link)->round <= errand->round)
        link = &(*link)->next;
    return link;
}

void pool_submit_for(struct pool *pool, const void *owner, struct errand *errand, void (*run)(void *context),
                     void *context)
{
    *errand = (struct errand){.run = run, .context = context, .owner = owner};
    LOCK_SCOPE(&pool->lock);
    struct errand **link = find_place(pool, errand);
    errand->next = *link;
    *link = errand;
    pool->last = errand->next ? pool->last : errand;
    pthread_cond_signal(&pool->has_work);
}

struct pool *pool_start_loop(const char *thread_name, void (*loop)(void *context), void *context, struct error *err)
{
    struct pool *pool = pool_create(thread_name, 1, err);
    if (pool)
        pool_submit(pool, &pool->loop, loop, context);
    return pool;
}

void pool_destroy(struct pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool);
}
