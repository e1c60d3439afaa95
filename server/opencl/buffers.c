#include "opencl/buffers.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "opencl/context.h"

enum {
    MAX_IDLE_BUFFERS = 64, /* enough for the jobs in flight, and few enough to search for each job */
    MAX_IDLE_MS = 30000,
};

/* Both lists have the most recently used first. */
struct buffers {
    struct device *device;
    int64_t limit_bytes, total_bytes, in_use_bytes;
    unsigned device_bit;
    struct buffer *idle, *residents;
};

struct buffers *buffers_create(struct device *device, int64_t limit_bytes, unsigned device_bit, struct error *err)
{
    struct buffers *buffers = malloc(sizeof *buffers);
    if (!buffers) {
        (void)error_out_of_memory(err);
        return NULL;
    }
    *buffers = (struct buffers){.device = device, .limit_bytes = limit_bytes, .device_bit = device_bit};
    return buffers;
}

static void account(struct buffers *buffers, int64_t change_bytes)
{
    buffers->total_bytes += change_bytes;
    buffers->device->counters->memory_bytes += change_bytes;
}

static void destroy_buffer(struct buffers *buffers, struct buffer *buffer)
{
    if (buffer->source && !buffer->packing)
        atomic_fetch_and(&buffer->source->copied_to, ~buffers->device_bit);
    clReleaseMemObject(buffer->handle);
    account(buffers, -buffer->size_bytes);
    blob_release(buffer->source);
    blob_release(buffer->host);
    free(buffer->packing);
    free(buffer);
}

static struct buffer *unlink_at(struct buffer **link)
{
    struct buffer *buffer = *link;
    *link = buffer->next;
    return buffer;
}

static void push(struct buffer **list, struct buffer *buffer)
{
    buffer->next = *list;
    *list = buffer;
}

static bool evict_oldest(struct buffers *buffers, struct buffer **list)
{
    struct buffer **oldest = NULL;
    for (struct buffer **link = list; *link; link = &(*link)->next)
        if ((*link)->users == 0)
            oldest = link;
    if (oldest)
        destroy_buffer(buffers, unlink_at(oldest));
    return oldest != NULL;
}

/* Evicting a resident copy loses nothing: the store has the matrix. */
static void evict_down_to(struct buffers *buffers, int64_t total_bytes)
{
    while (buffers->total_bytes > total_bytes)
        if (!evict_oldest(buffers, &buffers->idle) && !evict_oldest(buffers, &buffers->residents))
            return;
}

void buffers_destroy(struct buffers *buffers)
{
    if (!buffers)
        return;
    buffers_trim(buffers, true);
    free(buffers);
}

bool buffers_have_room(const struct buffers *buffers, int64_t size_bytes)
{
    return buffers->device->caps.shares_host_memory || size_bytes <= buffers->limit_bytes - buffers->in_use_bytes;
}

static struct buffer *use(struct buffers *buffers, struct buffer *buffer)
{
    if (buffer->users++ == 0)
        buffers->in_use_bytes += buffer->size_bytes;
    return buffer;
}

static struct buffer *take_idle(struct buffers *buffers, int64_t size_bytes)
{
    for (struct buffer **link = &buffers->idle; *link; link = &(*link)->next)
        if ((*link)->size_bytes >= size_bytes && (*link)->size_bytes <= size_bytes + size_bytes / 8)
            return unlink_at(link);
    return NULL;
}

static struct buffer *create_buffer(struct buffers *buffers, int64_t size_bytes, struct blob *host, struct error *err)
{
    struct buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer) {
        (void)error_out_of_memory(err);
        return NULL;
    }
    cl_int status;
    buffer->handle = clCreateBuffer(buffers->device->context, CL_MEM_READ_WRITE | (host ? CL_MEM_USE_HOST_PTR : 0),
                                    (size_t)size_bytes, host ? host->data : NULL, &status);
    if (!opencl_check(status, "clCreateBuffer", err)) {
        free(buffer);
        return NULL;
    }
    buffer->size_bytes = size_bytes;
    buffer->host = blob_retain(host);
    account(buffers, size_bytes);
    return buffer;
}

struct buffer *buffers_take(struct buffers *buffers, int64_t size_bytes, struct blob *host, struct error *err)
{
    struct buffer *buffer;
    if (buffers->device->caps.shares_host_memory) {
        buffer = create_buffer(buffers, size_bytes, host, err);
    } else if (!(buffer = take_idle(buffers, size_bytes))) {
        evict_down_to(buffers, buffers->limit_bytes - size_bytes);
        buffer = create_buffer(buffers, size_bytes, NULL, err);
    }
    return buffer ? use(buffers, buffer) : NULL;
}

static bool same_packing(const struct packing *a, const struct packing *b)
{
    if (!a || !b)
        return a == b;
    return a->kernel == b->kernel && memcmp(a->launch.groups, b->launch.groups, sizeof a->launch.groups) == 0 &&
           memcmp(a->launch.values, b->launch.values, (size_t)a->launch.value_bytes) == 0;
}

static struct buffer **find_resident(struct buffers *buffers, const struct blob *source, const struct packing *packing)
{
    for (struct buffer **link = &buffers->residents; *link; link = &(*link)->next)
        if ((*link)->source == source && same_packing((*link)->packing, packing))
            return link;
    return NULL;
}

struct buffer *buffers_take_resident(struct buffers *buffers, struct blob *source, const struct packing *packing)
{
    struct buffer **link = find_resident(buffers, source, packing);
    if (!link) {
        buffers->device->counters->resident_misses++;
        return NULL;
    }
    buffers->device->counters->resident_hits++;
    struct buffer *buffer = unlink_at(link);
    push(&buffers->residents, buffer);
    return use(buffers, buffer);
}

bool buffers_copy_is_in_use(struct buffers *buffers, const struct blob *source)
{
    struct buffer **link = find_resident(buffers, source, NULL);
    return link && (*link)->users > 0;
}

void buffers_make_resident(struct buffers *buffers, struct buffer *buffer, struct blob *source,
                           const struct packing *packing)
{
    if (buffer->source || find_resident(buffers, source, packing))
        return;
    if (packing) {
        if (!(buffer->packing = malloc(sizeof *packing)))
            return;
        *buffer->packing = *packing;
    } else {
        atomic_fetch_or(&source->copied_to, buffers->device_bit);
    }
    buffer->source = blob_retain(source);
    push(&buffers->residents, buffer);
}

static int count_idle(const struct buffers *buffers)
{
    int count = 0;
    for (const struct buffer *buffer = buffers->idle; buffer; buffer = buffer->next)
        count++;
    return count;
}

void buffers_give_back(struct buffers *buffers, struct buffer *buffer)
{
    if (!buffer || --buffer->users > 0)
        return;
    buffers->in_use_bytes -= buffer->size_bytes;
    buffer->last_used_ms = clock_now_ms();
    if (buffer->source) {
        if (buffer->host)
            evict_down_to(buffers, buffers->limit_bytes + buffers->in_use_bytes);
    } else if (buffer->host) {
        destroy_buffer(buffers, buffer);
    } else {
        push(&buffers->idle, buffer);
        if (count_idle(buffers) > MAX_IDLE_BUFFERS)
            evict_oldest(buffers, &buffers->idle);
    }
}

static void trim_list(struct buffers *buffers, struct buffer **link, bool all)
{
    double now_ms = clock_now_ms();
    while (*link) {
        const struct buffer *buffer = *link;
        bool is_stale = buffer->source ? !buffer->source->stored : now_ms - buffer->last_used_ms > MAX_IDLE_MS;
        if (buffer->users == 0 && (all || is_stale))
            destroy_buffer(buffers, unlink_at(link));
        else
            link = &(*link)->next;
    }
}

void buffers_trim(struct buffers *buffers, bool all)
{
    trim_list(buffers, &buffers->idle, all);
    trim_list(buffers, &buffers->residents, all);
}
