#include "device/batching.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "device/bindings.h"
#include "opencl/programs.h"
#include "recipes/recipe.h"

enum {
    MAX_TASKS = 64,
    MAX_SEARCHED = 128,
    MAX_COPIED_BYTES = 32768, /* for one operand: beyond this, the copy costs more than a launch */
    SLOT_ALIGNMENT_BYTES = 64,
};

#define MAX_BATCH_S 0.02

/* A plain solution's first buffers are its inputs, and then its one output. */
static int output_of(const struct task *task)
{
    return task->solution->uses[0].gemm.out.buffer;
}

/* A stored matrix is the same for the whole batch. Each task has a slot in the other buffers. */
static int64_t slot_bytes(const struct task *task, int index)
{
    bool is_common = index != output_of(task) && task->bindings[index].is_kept;
    return is_common ? 0 : round_up(task->plan->buffers[index].size_bytes, SLOT_ALIGNMENT_BYTES);
}

static bool can_lead(const struct task *task)
{
    const struct solution *solution = task->solution;
    if (!solution || !solution->is_plain || !recipe_of(solution->uses[0].kernel)->batchable ||
        solution->uses[0].gemm.batch != 1 || task_status(task) || task->memory_failures > 0 || task->is_overdue)
        return false;
    for (int i = 0; i <= output_of(task); i++) {
        const struct plan_buffer *buffer = &task->plan->buffers[i];
        if (buffer->role != (i == output_of(task) ? BUFFER_OUTPUT : BUFFER_INPUT) ||
            (slot_bytes(task, i) && (slot_bytes(task, i) > MAX_COPIED_BYTES || buffer->range.run_count > 1)))
            return false;
    }
    return true;
}

static bool can_join(const struct task *leader, const struct task *task)
{
    if (task->solution != leader->solution)
        return false;
    for (int i = 0; i < output_of(leader); i++)
        if (leader->bindings[i].is_kept && task->bindings[i].blob != leader->bindings[i].blob)
            return false;
    return true;
}

static void plan_batch(struct plan *plan, const struct task *leader, int count, const struct device_caps *caps)
{
    for (int i = 0; i <= output_of(leader); i++) {
        const struct plan_buffer *own = &leader->plan->buffers[i];
        int64_t size_bytes = count * slot_bytes(leader, i);
        plan_value_buffer(plan, own->role, i, size_bytes ? range_of_bytes(0, size_bytes) : own->range);
    }
    struct gemm gemm = leader->solution->uses[0].gemm;
    gemm.batch = count;
    struct matrix *matrices[] = {&gemm.a, &gemm.b, &gemm.c, &gemm.out};
    for (size_t i = 0; i < COUNT_OF(matrices); i++)
        matrices[i]->batch_stride = slot_bytes(leader, matrices[i]->buffer) / (int64_t)dtype_size(matrices[i]->dtype);
    const struct recipe *recipe = recipe_of(leader->solution->uses[0].kernel);
    plan->piece_s = count * leader->solution->estimate_s;
    recipe->emit(recipe, &gemm, caps, plan);
}

static bool bind_batch(struct batch *batch, const struct task *leader, struct residency *residency,
                       struct allocator *allocator)
{
    struct error ignored;
    struct context *context = residency->pool.context;
    if (!task_init(&batch->task, &batch->plan, &ignored) || !programs_are_built(context, &batch->plan))
        return false;
    for (int i = 0; i < batch->plan.buffer_count; i++) {
        const struct plan_buffer *buffer = &batch->plan.buffers[i];
        struct binding *binding = &batch->task.bindings[i];
        if (i <= output_of(leader) && slot_bytes(leader, i)) {
            if (!(binding->blob = blob_allocate(allocator, (size_t)buffer->size_bytes, &ignored)))
                return false;
        } else if (buffer->role == BUFFER_INPUT || buffer->role == BUFFER_DERIVED) {
            *binding = (struct binding){.blob = blob_retain(leader->bindings[buffer->value].blob), .is_kept = true};
        }
    }
    return bindings_allocate(&batch->task, residency, context_caps(context), allocator, &ignored);
}

static char *slot_of(const struct batch *batch, const struct task *task, int index, int64_t position)
{
    return (char *)batch->task.bindings[index].blob->data + position * slot_bytes(task, index);
}

static char *own_bytes(const struct task *task, int index)
{
    return (char *)task->bindings[index].blob->data + task->plan->buffers[index].range.offset_bytes;
}

static void copy_operands(const struct batch *batch, const struct task_queue *tasks)
{
    int64_t position = 0;
    for (const struct task *task = tasks->first; task; task = task->next, position++)
        for (int i = 0; i < output_of(task); i++)
            if (slot_bytes(task, i))
                memcpy(slot_of(batch, task, i, position), own_bytes(task, i),
                       (size_t)task->plan->buffers[i].size_bytes);
}

static int count_joiners(const struct task *leader, const struct task_queue *waiting)
{
    int count = 0, searched = 0;
    for (const struct task *task = waiting->first; task && searched++ < MAX_SEARCHED; task = task->next) {
        if (count + 1 == MAX_TASKS || (count + 2) * leader->solution->estimate_s > MAX_BATCH_S)
            break;
        count += can_join(leader, task);
    }
    return count;
}

struct batch *batch_gather(struct task_queue *tasks, struct task_queue *waiting, struct residency *residency,
                           struct allocator *allocator)
{
    const struct task *leader = tasks->first;
    int joiners = waiting->first && can_lead(leader) ? count_joiners(leader, waiting) : 0;
    struct batch *batch = joiners ? calloc(1, sizeof *batch) : NULL;
    if (!batch)
        return NULL;
    plan_init(&batch->plan);
    plan_batch(&batch->plan, leader, joiners + 1, context_caps(residency->pool.context));
    if (!bind_batch(batch, leader, residency, allocator)) {
        batch_destroy(batch);
        return NULL;
    }

    for (struct task *previous = NULL, *task; joiners > 0 && (task = previous ? previous->next : waiting->first);) {
        if (can_join(leader, task)) {
            task_queue_push(tasks, task_queue_take_after(waiting, previous));
            joiners--;
        } else {
            previous = task;
        }
    }
    copy_operands(batch, tasks);
    return batch;
}

void batch_scatter(const struct batch *batch, const struct task_queue *tasks)
{
    int64_t position = 0;
    for (const struct task *task = tasks->first; task; task = task->next, position++) {
        int output = output_of(task);
        /* Its caller may have had a reply already, and its output may be in a region. */
        if (task_is_stopped(task))
            continue;
        memcpy(own_bytes(task, output), slot_of(batch, task, output, position),
               (size_t)task->plan->buffers[output].size_bytes);
    }
}

void batch_destroy(struct batch *batch)
{
    if (!batch)
        return;
    task_release(&batch->task);
    plan_release(&batch->plan);
    free(batch);
}
