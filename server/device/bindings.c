#include "device/bindings.h"

#include <stdlib.h>

#include "base/patch.h"

/* Of a matrix that is in several buffers, only the last takes further rows. */
static bool may_grow(const struct binding *binding, const struct plan_buffer *buffer)
{
    int64_t grown_bytes = binding->blob ? (int64_t)binding->blob->grown_bytes : 0;
    return grown_bytes > 0 && grown_bytes - range_end_bytes(buffer->range) < range_size_bytes(buffer->range);
}

static bool allocate_working(struct task *task, int index, struct error *err)
{
    const struct plan_buffer *buffer = &task->plan->buffers[index];
    struct binding *binding = &task->bindings[index];
    if (buffer->rows.pitch_bytes && may_grow(binding, buffer))
        binding->working =
            blob_allocate(task->allocator, (size_t)residency_roomy_bytes(buffer->size_bytes), &(struct error){0});
    return binding->working || (binding->working = blob_allocate(task->allocator, (size_t)buffer->size_bytes, err));
}

bool bindings_allocate(struct task *task, struct residency *residency, const struct device_caps *caps,
                       struct allocator *allocator, struct error *err)
{
    const struct plan *plan = task->plan;
    task->allocator = allocator;
    /* Existing derived copies are claimed first, or making room for the other buffers could evict them. */
    for (int i = 0; i < plan->buffer_count && caps->shares_host_memory; i++) {
        struct binding *binding = &task->bindings[i];
        if (plan->buffers[i].role == BUFFER_DERIVED && binding->is_kept)
            binding->working = residency_find_in_host(residency, binding->blob, &plan->buffers[i]);
        binding->is_shared = binding->working != NULL;
    }
    unsigned roles = plan_roles_in_host(caps);
    for (int i = 0; i < plan->buffer_count; i++)
        if ((roles >> plan->buffers[i].role & 1) && !task->bindings[i].working && !allocate_working(task, i, err))
            return false;
    return true;
}

static bool reads_stored(const struct task *task, int index)
{
    return task->bindings[index].is_kept && task->plan->buffers[index].role != BUFFER_OUTPUT;
}

static void end_holds_before(const struct task *task, int end, enum hold hold)
{
    for (int i = 0; i < end; i++)
        if (reads_stored(task, i))
            blob_end_hold(task->bindings[i].blob, hold);
}

bool bindings_try_hold(const struct task *task, enum hold hold)
{
    for (int i = 0; i < task->plan->buffer_count; i++) {
        if (reads_stored(task, i) && !blob_try_hold(task->bindings[i].blob, hold)) {
            end_holds_before(task, i, hold);
            return false;
        }
    }
    return true;
}

void bindings_end_hold(const struct task *task, enum hold hold)
{
    end_holds_before(task, task->plan->buffer_count, hold);
}

bool lease_updates_for(const struct lease *lease, const struct task *task)
{
    for (int i = 0; lease->update_count > 0 && i < lease->task->plan->buffer_count; i++)
        for (int j = 0; lease->holdings[i].outdated && j < task->plan->buffer_count; j++)
            if (task->bindings[j].blob == lease->task->bindings[i].blob)
                return true;
    return false;
}

int64_t bindings_need_bytes(const struct task *task, struct residency *residency)
{
    int64_t need_bytes = 0;
    for (int i = 0; i < task->plan->buffer_count; i++)
        if (!reads_stored(task, i) || task->plan->buffers[i].role == BUFFER_STREAMED ||
            !residency_is_in_use(residency, task->bindings[i].blob, &task->plan->buffers[i]))
            need_bytes += plan_buffer_device_bytes(&task->plan->buffers[i]);
    return need_bytes;
}

static bool is_in_place(const struct lease *lease)
{
    return context_caps(lease->residency->pool.context)->shares_host_memory;
}

static void need(struct lease *lease, int index)
{
    struct holding *holding = &lease->holdings[index];
    struct binding *binding = &lease->task->bindings[index];
    const struct plan_buffer *buffer = &lease->task->plan->buffers[index];
    if (holding->is_needed || plan_buffer_device_bytes(buffer) == 0)
        return;
    holding->is_needed = true;
    if (!reads_stored(lease->task, index) || (is_in_place(lease) && buffer->role == BUFFER_INPUT))
        return;
    struct finding found = residency_use(lease->residency, binding->blob, buffer);
    /* Since the task was admitted, another may have made the copy, or taken it to update. */
    if (found.bytes || binding->is_shared) {
        blob_release(binding->working);
        binding->working = found.bytes;
        binding->is_shared = found.bytes != NULL;
    }
    holding->buffer = found.buffer;
    holding->outdated = found.outdated;
    holding->is_filled = (found.buffer || found.bytes) && !found.outdated;
    lease->attachments[index].stale = found.stale;
    lease->update_count += found.outdated != NULL;
}

static bool is_skipped(const struct holding *holding)
{
    return holding->is_filled || !holding->is_needed;
}

/* Walks the launches backwards, so that the source of a cached derived copy is neither uploaded nor held. */
static void find_needs(struct lease *lease)
{
    const struct plan *plan = lease->task->plan;
    for (int i = 0; i < plan->buffer_count; i++)
        if (plan->derived_count == 0 || plan->buffers[i].role == BUFFER_OUTPUT)
            need(lease, i);
    for (int i = plan->launch_count - 1; i >= 0 && plan->derived_count > 0; i--) {
        const struct launch *launch = &plan->launches[i];
        if (launch->fills >= 0 && is_skipped(&lease->holdings[launch->fills]))
            continue;
        for (int arg = 0; arg < launch->arg_count; arg++)
            if (launch->args[arg].buffer >= 0)
                need(lease, launch->args[arg].buffer);
    }
}

static bool is_missing(const struct holding *holding)
{
    return holding->is_needed && !holding->buffer;
}

/* A missing input is copied from a larger or older copy on the device if both fit, and is otherwise uploaded. */
static bool find_sources(struct lease *lease, struct error *err)
{
    const struct plan *plan = lease->task->plan;
    struct residency *residency = lease->residency;
    int64_t missing_bytes = 0;
    for (int i = 0; i < plan->buffer_count; i++)
        missing_bytes += is_missing(&lease->holdings[i]) ? plan->buffers[i].size_bytes : 0;
    const struct buffer_pool *pool = &residency->pool;
    lease->is_tight = missing_bytes / POOL_SLACK_DIVISOR > (pool->limit_bytes - pool->in_use_bytes - missing_bytes) / 2;
    for (int i = 0; i < plan->buffer_count; i++) {
        struct holding *holding = &lease->holdings[i];
        struct blob *blob = lease->task->bindings[i].blob;
        bool is_streamed = plan->buffers[i].role == BUFFER_STREAMED;
        if (!(is_streamed || (is_missing(holding) && plan->buffers[i].role == BUFFER_INPUT)) ||
            !lease->task->bindings[i].is_kept)
            continue;
        struct range held;
        int64_t room_bytes = pool->limit_bytes - pool->in_use_bytes - missing_bytes;
        holding->nearby =
            is_streamed ? NULL : residency_use_nearby(residency, blob, plan->buffers[i].range, room_bytes, &held);
        if (holding->nearby)
            lease->attachments[i].nearby = (struct nearby){holding->nearby->memory, held.offset_bytes, held.run_bytes};
        if (holding->nearby && range_covers(held, plan->buffers[i].range))
            continue;
        /* Blobs on other devices were fetched before the task was submitted, so only a lost one can fail here. */
        if (!residency_write_back(residency, blob, err) || !blob_fetch(blob, err))
            return false;
    }
    return true;
}

static bool attach(struct lease *lease, int index, struct error *err)
{
    const struct plan_buffer *buffer = &lease->task->plan->buffers[index];
    const struct binding *binding = &lease->task->bindings[index];
    struct holding *holding = &lease->holdings[index];
    struct attachment *attachment = &lease->attachments[index];
    attachment->is_skipped = is_skipped(holding);
    if (buffer->role >= BUFFER_STREAMED && buffer->size_bytes > 0)
        attachment->host = (buffer->role == BUFFER_SPILLED ? binding->working : binding->blob)->data;
    if (!holding->is_needed)
        return true;
    bool is_working = WORKING_BUFFERS >> buffer->role & 1;
    if (is_working && is_in_place(lease) && !binding->working && !allocate_working(lease->task, index, err))
        return false;
    const struct blob *host = is_working || buffer->role == BUFFER_STATUS ? binding->working : binding->blob;
    attachment->host = host ? (char *)host->data + (is_working ? 0 : buffer->range.offset_bytes) : NULL;
    if (is_in_place(lease))
        holding->buffer = buffer_pool_create(&lease->residency->pool, buffer->size_bytes, attachment->host, err);
    else if (!holding->buffer)
        holding->buffer =
            residency_allocate(lease->residency, buffer->size_bytes, may_grow(binding, buffer), lease->is_tight, err);
    if (!holding->buffer)
        return false;
    attachment->memory = holding->buffer->memory;
    attachment->is_uploaded =
        !is_working && buffer->role != BUFFER_OUTPUT && !holding->is_filled && !is_in_place(lease);
    /* In shared memory, reading a buffer onto its own bytes copies nothing, but makes them valid on the host. */
    bool outlives_task = buffer->role == BUFFER_DERIVED ? binding->is_kept && !holding->is_filled : !is_working;
    attachment->is_downloaded =
        buffer->role != BUFFER_INPUT && (is_in_place(lease) ? outlives_task : !is_working && !binding->stays);
    return true;
}

static void add_launch(struct plan *plan, struct launch launch)
{
    struct launch *added = plan_launch(plan, 0, NULL);
    launch.begins_slice = added->begins_slice;
    *added = launch;
}

/* The narrowed plan has the task's buffers and programs, and launches of its own: those that fill a buffer which has
   stale rows do only these. */
static bool narrow_plan(struct lease *lease, struct error *err)
{
    const struct plan *plan = lease->task->plan;
    struct plan *narrowed = &lease->narrowed;
    *narrowed = *plan;
    narrowed->launches = NULL;
    narrowed->launch_count = narrowed->slice_count = 0;
    for (const struct launch *launch = plan->launches; launch < plan->launches + plan->launch_count; launch++) {
        struct intervals stale = launch->fills >= 0 ? lease->attachments[launch->fills].stale : (struct intervals){0};
        narrowed->slice_pending |= launch->begins_slice;
        if (stale.count == 0 || !(launch->row_map.rows || launch->is_made_once))
            add_launch(narrowed, *launch);
        struct launch part;
        for (int i = 0; launch->row_map.rows && !launch->is_made_once && i < stale.count; i++)
            if (launch_narrow(launch, stale.at[i], &part))
                add_launch(narrowed, part);
    }
    return !narrowed->incomplete || error_out_of_memory(err);
}

bool lease_acquire(struct lease *lease, struct task *task, struct residency *residency, struct error *err)
{
    size_t count = (size_t)task->plan->buffer_count;
    *lease = (struct lease){task, residency, .attachments = calloc(count, sizeof *lease->attachments),
                            .holdings = calloc(count, sizeof *lease->holdings)};
    if (!lease->attachments || !lease->holdings)
        return error_out_of_memory(err);
    int32_t *status = task_status(task);
    if (status)
        status[0] = status[1] = PLAN_STATUS_OK;
    find_needs(lease);
    if (!is_in_place(lease) && !find_sources(lease, err))
        return false;
    for (int i = 0; i < task->plan->buffer_count; i++)
        if (!attach(lease, i, err))
            return false;
    return lease->update_count == 0 || narrow_plan(lease, err);
}

static void end_update(struct lease *lease, int index, bool is_filled)
{
    struct holding *holding = &lease->holdings[index];
    if (holding->outdated)
        residency_end_update(lease->residency, holding->outdated,
                             is_filled ? &lease->task->plan->buffers[index] : NULL);
    lease->update_count -= holding->outdated != NULL;
    holding->outdated = NULL;
}

static bool keep(struct lease *lease, int index, struct error *err)
{
    const struct plan_buffer *buffer = &lease->task->plan->buffers[index];
    struct binding *binding = &lease->task->bindings[index];
    struct holding *holding = &lease->holdings[index];
    buffer_pool_give_back(&lease->residency->pool, holding->nearby);
    holding->nearby = NULL;
    if (!binding->is_kept || is_skipped(holding))
        return true;
    holding->is_filled = true;
    end_update(lease, index, true);
    if (is_in_place(lease)) {
        if (buffer->role == BUFFER_DERIVED && !binding->is_shared)
            residency_keep(lease->residency, binding->blob, buffer, NULL, binding->working, KEEP_AS_USED);
        binding->is_shared = buffer->role == BUFFER_DERIVED;
        return true;
    }
    return residency_keep(lease->residency, binding->blob, buffer, holding->buffer, NULL,
                          binding->stays ? KEEP_AS_ONLY : KEEP_AS_USED) ||
           !binding->stays ||
           context_read(lease->residency->pool.context, holding->buffer->memory, binding->blob->data,
                        buffer->size_bytes, err);
}

void lease_keep_inputs(struct lease *lease)
{
    for (int i = 0; i < lease->task->plan->buffer_count; i++)
        if (lease->task->plan->buffers[i].role == BUFFER_INPUT)
            keep(lease, i, &(struct error){0});
}

bool lease_keep_all(struct lease *lease, struct error *err)
{
    lease_keep_inputs(lease);
    const int32_t *status = task_status(lease->task);
    for (int i = 0; i < lease->task->plan->buffer_count; i++) {
        const struct plan_buffer *buffer = &lease->task->plan->buffers[i];
        bool is_valid = !status || *status == PLAN_STATUS_OK ||
                        (*status == PLAN_STATUS_GAVE_UP && buffer->role == BUFFER_DERIVED && !buffer->may_give_up);
        if (is_valid && !keep(lease, i, err))
            return false;
    }
    return true;
}

void lease_release(struct lease *lease)
{
    for (int i = 0; lease->holdings && lease->attachments && i < lease->task->plan->buffer_count; i++) {
        end_update(lease, i, false);
        free(lease->attachments[i].stale.at);
        buffer_pool_give_back(&lease->residency->pool, lease->holdings[i].buffer);
        buffer_pool_give_back(&lease->residency->pool, lease->holdings[i].nearby);
    }
    free(lease->narrowed.launches);
    free(lease->attachments);
    free(lease->holdings);
    *lease = (struct lease){0};
}
