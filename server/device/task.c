#include "device/task.h"

#include <stdlib.h>

bool task_init(struct task *task, const struct plan *plan, struct error *err)
{
    task->plan = plan;
    task->bindings = plan->incomplete ? NULL : calloc((size_t)plan->buffer_count, sizeof *task->bindings);
    return task->bindings || error_out_of_memory(err);
}

void task_release(struct task *task)
{
    for (int i = 0; task->bindings && i < task->plan->buffer_count; i++) {
        blob_release(task->bindings[i].blob);
        blob_release(task->bindings[i].working);
    }
    free(task->bindings);
    task->bindings = NULL;
}

int32_t *task_status(const struct task *task)
{
    for (int i = 0; i < task->plan->buffer_count; i++)
        if (task->plan->buffers[i].role == BUFFER_STATUS)
            return task->bindings[i].working->data;
    return NULL;
}

void task_queue_push(struct task_queue *queue, struct task *task)
{
    task->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = task;
    queue->last = task;
}

struct task *task_queue_pop(struct task_queue *queue)
{
    struct task *task = queue->first;
    if (task)
        queue->first = task->next;
    return task;
}
