#include "engine/batch_queues.h"

#include <stdlib.h>

#include "base/lock.h"
#include "device/flows.h"

/* A product reaches its full speed well before this many rows. The limit on bytes bounds the time spent copying. */
enum { MAX_ROWS = 1024, MAX_BYTES = 64 << 20 };

/* A full batch goes to the device while another computes. Any more would only get ahead of jobs yet to come. */
enum { MAX_ON_DEVICE = 2 };

/* A caller with more tasks than this waiting for the device has its batches to itself. Otherwise its job could open a
   queue, and all who joined would wait for that whole backlog. */
enum { MOST_BACKLOG_TO_SHARE = 4 };

struct batch_queue {
    const struct device *device;
    const struct caller *sole_caller; /* or NULL for a queue that is open to all */
    struct stacking *stacking;        /* of the job that opened it */
    int on_device;                    /* batches and lone jobs */
    struct job *first, *last;         /* in order of batch_position */
    double position;                  /* the queue's virtual clock: the position of the last job to leave */
    int member_count;
    int64_t row_count;
    LIST_ENTRY(batch_queue) link;
};

static bool fits_batch(const struct batch_queue *queue, int member_count, int64_t row_count)
{
    return member_count <= 1 || (member_count <= BATCH_MAX_MEMBERS && row_count <= MAX_ROWS &&
                                 row_count * queue->stacking->row_bytes <= MAX_BYTES);
}

/* Takes as many jobs as fit in a batch, if one should leave now. */
static struct job *take_waiting(struct batch_queue *queue)
{
    bool is_full = !fits_batch(queue, queue->member_count, queue->row_count);
    struct job *first = queue->first, **link = &queue->first;
    if (!first || queue->on_device >= (is_full ? MAX_ON_DEVICE : 1))
        return NULL;
    int member_count = 0;
    int64_t row_count = 0;
    for (; *link && fits_batch(queue, member_count + 1, row_count + (*link)->stacking->row_count);
         link = &(*link)->next_in_batch) {
        member_count++;
        row_count += (*link)->stacking->row_count;
        queue->position = (*link)->batch_position;
    }
    queue->first = *link;
    *link = NULL;
    queue->member_count -= member_count;
    queue->row_count -= row_count;
    queue->on_device++;
    return first;
}

/* Fair queuing: a job's position follows that of its own caller's last job, however many others are waiting. */
static void add_waiting(struct batch_queue *queue, struct job *job)
{
    struct job *previous = queue->first && job_caller(queue->last) == job_caller(job) ? queue->last : NULL;
    for (struct job *other = previous ? NULL : queue->first; other; other = other->next_in_batch)
        previous = job_caller(other) == job_caller(job) ? other : previous;
    job->batch_position = (previous ? previous->batch_position : queue->position) +
                          (double)job->stacking->row_count / job_caller(job)->weight;
    struct job **link = previous ? &previous->next_in_batch : &queue->first;
    while (*link && (*link)->batch_position <= job->batch_position)
        link = &(*link)->next_in_batch;
    job->next_in_batch = *link;
    *link = job;
    queue->last = job->next_in_batch ? queue->last : job;
    queue->member_count++;
    queue->row_count += job->stacking->row_count;
}

struct job *batch_queue_enter(struct job *job)
{
    struct engine *engine = job->engine;
    struct job *leaving = job;
    const struct caller *caller = job_caller(job);
    const struct caller *sole =
        caller->flows[device_id(job->device)].waiting_count > MOST_BACKLOG_TO_SHARE ? caller : NULL;
    LOCK_SCOPE(&engine->batch_lock);
    struct batch_queue *queue = LIST_FIRST(&engine->batch_queues);
    while (queue && !(queue->device == job->device && queue->sole_caller == sole &&
                      stackings_match(queue->stacking, job->stacking)))
        queue = LIST_NEXT(queue, link);
    if (queue) {
        job->batch_queue = queue;
        add_waiting(queue, job);
        leaving = take_waiting(queue);
    } else if ((job->batch_queue = queue = malloc(sizeof *queue))) {
        *queue = (struct batch_queue){job->device, sole, job->stacking, .on_device = 1};
        LIST_INSERT_HEAD(&engine->batch_queues, queue, link);
        job->stacking = NULL;
    }
    return leaving;
}

struct job *batch_queue_leave(struct engine *engine, struct batch_queue *queue)
{
    LOCK_SCOPE(&engine->batch_lock);
    queue->on_device--;
    struct job *leaving = take_waiting(queue);
    if (queue->on_device == 0) {
        LIST_REMOVE(queue, link);
        free(queue->stacking);
        free(queue);
    }
    return leaving;
}
