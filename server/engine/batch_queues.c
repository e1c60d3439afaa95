#include "engine/batch_queues.h"

#include <stdlib.h>

/* A product is as fast as it gets well before this many rows. The bytes bound the time spent on copying. */
enum { MAX_ROWS = 1024, MAX_BYTES = 64 << 20 };

struct batch_queue {
    const struct device *device;
    struct stacking *stacking; /* of the job that opened it */
    int on_device;             /* batches and lone jobs */
    struct job *first, *last;
    int member_count;
    int64_t row_count;
    struct batch_queue *next;
};

static struct job *take_waiting(struct batch_queue *queue)
{
    struct job *first = queue->first;
    queue->first = NULL;
    queue->member_count = 0;
    queue->row_count = 0;
    queue->on_device += first != NULL;
    return first;
}

static struct job *add_waiting(struct batch_queue *queue, struct job *job)
{
    int64_t row_count = queue->row_count + job->stacking->row_count;
    bool is_full = queue->member_count == BATCH_MAX_MEMBERS || row_count > MAX_ROWS ||
                   row_count * job->stacking->row_bytes > MAX_BYTES;
    struct job *leaving = is_full ? take_waiting(queue) : NULL;
    *(queue->first ? &queue->last->next_in_batch : &queue->first) = job;
    queue->last = job;
    queue->member_count++;
    queue->row_count += job->stacking->row_count;
    return leaving;
}

struct job *batch_queue_enter(struct job *job)
{
    if (job->held) {
        job->next_in_batch = *job->held;
        *job->held = job;
        return NULL;
    }
    struct engine *engine = job->engine;
    struct job *leaving = job;
    pthread_mutex_lock(&engine->batch_lock);
    struct batch_queue *queue = engine->batch_queues;
    while (queue && !(queue->device == job->device && stackings_match(queue->stacking, job->stacking)))
        queue = queue->next;
    if (queue) {
        job->batch_queue = queue;
        leaving = add_waiting(queue, job);
    } else if ((job->batch_queue = queue = malloc(sizeof *queue))) {
        *queue = (struct batch_queue){job->device, job->stacking, .on_device = 1, .next = engine->batch_queues};
        engine->batch_queues = queue;
        job->stacking = NULL;
    }
    pthread_mutex_unlock(&engine->batch_lock);
    return leaving;
}

struct job *batch_queue_leave(struct engine *engine, struct batch_queue *queue)
{
    pthread_mutex_lock(&engine->batch_lock);
    struct job *leaving = --queue->on_device == 0 ? take_waiting(queue) : NULL;
    if (queue->on_device == 0) {
        struct batch_queue **link = &engine->batch_queues;
        while (*link != queue)
            link = &(*link)->next;
        *link = queue->next;
        free(queue->stacking);
        free(queue);
    }
    pthread_mutex_unlock(&engine->batch_lock);
    return leaving;
}
