/* The memory budget, and the policy for keeping, pinning and freeing slabs. A blob is charged its exact size, so that
   whether a job fits never depends on the size classes. */
#include "memory/memory.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/clock.h"
#include "base/lock.h"
#include "memory/slab.h"

enum {
    SHARED_SLAB_BYTES = 1 << 20,
    SHARED_SLAB_MAX_BLOCKS = 128,
    SHARED_SLAB_BUDGET_DIVISOR = 16, /* caps slabs of many blocks, whose free blocks cannot be reclaimed */
    PAGEABLE_IDLE_MS = 5000,
    PINNED_IDLE_MS = 60000,
    PIN_RETRY_MS = 5000,
    NEED_MS = 3000, /* covers a retry after Retry-After */
    MAX_NEEDS = 8
};

/* The most that a caller has lately held or asked for, while others held more. */
struct need {
    struct caller *caller; /* one reference, or NULL */
    int64_t size_bytes;
    double until_ms;
};

struct memory {
    struct allocator exempt; /* first, so that its callback can find the rest */
    int64_t limit_bytes;
    struct pinner pinner;
    struct pool *workers;
    pthread_mutex_t lock;
    atomic_int_fast64_t used_bytes, idle_bytes; /* changed under the lock */
    int64_t shared_slab_bytes;
    int64_t owned_bytes; /* the part of used_bytes that counts against callers */
    struct need needs[MAX_NEEDS];
    struct slab_queue idle; /* oldest first */
    struct slab_queue to_pin, to_unpin, to_free;
    struct errand chores;
    bool chores_submitted;
    double pin_again_ms;
    struct size_class classes[SIZE_CLASS_COUNT];
};

/* The functions up to pin_slab() need the lock. */

static void count_pinned(struct memory *memory, const struct slab *slab, int sign)
{
    slab->size_class->pinned_count += (int64_t)sign * slab->block_count;
    if (slab->block_count > 1)
        memory->shared_slab_bytes += sign * slab_bytes(slab);
}

static void offer(struct slab *slab)
{
    struct slab_list *list = slab->pinner ? &slab->size_class->pinned : &slab->size_class->pageable;
    LIST_INSERT_HEAD(list, slab, by_class);
}

static void begin_idling(struct memory *memory, struct slab *slab)
{
    slab->idle_since_ms = clock_now_ms();
    memory->idle_bytes += slab_bytes(slab);
    TAILQ_INSERT_TAIL(&memory->idle, slab, queue);
}

static void end_idling(struct memory *memory, struct slab *slab)
{
    memory->idle_bytes -= slab_bytes(slab);
    TAILQ_REMOVE(&memory->idle, slab, queue);
}

static void evict(struct memory *memory, struct slab *slab)
{
    end_idling(memory, slab);
    LIST_REMOVE(slab, by_class);
    if (slab->pinner)
        count_pinned(memory, slab, -1);
    struct slab_queue *destination = slab->pinner ? &memory->to_unpin : &memory->to_free;
    TAILQ_INSERT_TAIL(destination, slab, queue);
}

static void count_used(struct memory *memory, struct caller *caller, int64_t change_bytes)
{
    memory->used_bytes += change_bytes;
    if (caller) {
        memory->owned_bytes += change_bytes;
        caller->memory_bytes += change_bytes;
    }
}

static void note_need(struct memory *memory, struct caller *caller, int64_t size_bytes)
{
    struct need *need = memory->needs; /* its own, or else the one that ends first */
    for (struct need *other = need; other < memory->needs + MAX_NEEDS && need->caller != caller; other++)
        need = other->caller == caller || other->until_ms < need->until_ms ? other : need;
    double now_ms = clock_now_ms();
    if (need->caller == caller && need->size_bytes > size_bytes && need->until_ms > now_ms)
        return;
    caller_release(need->caller);
    *need = (struct need){caller_retain(caller), size_bytes, now_ms + NEED_MS};
}

/* A caller could refill all the memory that comes free. So it must leave room for the needs of those who need less. */
static bool has_room(struct memory *memory, struct caller *caller, int64_t size_bytes)
{
    int64_t free_bytes = memory->limit_bytes - memory->used_bytes;
    if (!caller)
        return size_bytes <= free_bytes;
    int64_t wanted_bytes = caller->memory_bytes + size_bytes;
    if (wanted_bytes <= memory->owned_bytes - caller->memory_bytes)
        note_need(memory, caller, wanted_bytes);
    double now_ms = memory->needs->caller ? clock_now_ms() : 0;
    for (const struct need *need = memory->needs; need < memory->needs + MAX_NEEDS && need->caller; need++)
        if (need->caller != caller && need->until_ms > now_ms && need->size_bytes < wanted_bytes)
            free_bytes -= max_i64(need->size_bytes - need->caller->memory_bytes, 0);
    return size_bytes <= free_bytes;
}

static bool charge(struct memory *memory, struct caller *caller, int64_t size_bytes, struct error *err)
{
    int64_t quota_bytes = caller ? caller->memory_quota_bytes : INT64_MAX;
    if (size_bytes > min_i64(memory->limit_bytes, quota_bytes))
        return error_set(err, ERROR_TOO_LARGE,
                         "the request needs %" PRId64 " bytes of memory; the limit is %" PRId64 " (%s)", size_bytes,
                         min_i64(memory->limit_bytes, quota_bytes),
                         quota_bytes < memory->limit_bytes ? "the caller's memory quota" : "setting: memory");
    if (caller && size_bytes > quota_bytes - caller->memory_bytes)
        return error_set(err, ERROR_OVERLOADED,
                         "the request needs %" PRId64 " more bytes of memory, but %s holds %" PRId64
                         " and its memory quota is %" PRId64,
                         size_bytes, caller->name, (int64_t)caller->memory_bytes, quota_bytes);
    if (!has_room(memory, caller, size_bytes))
        return error_set(
            err, ERROR_OVERLOADED,
            "the request needs %" PRId64 " more bytes of memory, but %" PRId64 " of %" PRId64
            " are in use%s (setting: memory)",
            size_bytes, (int64_t)memory->used_bytes, memory->limit_bytes,
            size_bytes <= memory->limit_bytes - memory->used_bytes ? ", and the rest is kept for other callers" : "");
    count_used(memory, caller, size_bytes);
    return true;
}

static struct block *take_pooled(struct memory *memory, struct size_class *size_class)
{
    struct slab *slab = LIST_FIRST(LIST_EMPTY(&size_class->pinned) ? &size_class->pageable : &size_class->pinned);
    if (!slab)
        return NULL;
    if (slab->free_count == slab->block_count)
        end_idling(memory, slab);
    if (slab->free_count == 1)
        LIST_REMOVE(slab, by_class);
    return slab_take(slab);
}

/* Orders a pinned slab if the class had too few when `block` was taken, and returns whether it will now have enough.
   This waits for the block's release, so that pinning neither doubles a job's memory nor competes for the driver. */
static bool replace_with_pinned(struct memory *memory, const struct block *block)
{
    struct size_class *size_class = block->slab->size_class;
    if (!memory->pinner.pin || block->is_exempt || block->stays_pageable)
        return false;
    if (size_class->pinned_count >= block->demand)
        return true;
    if (clock_now_ms() < memory->pin_again_ms)
        return false;
    int64_t block_count = 1;
    if (size_class->block_bytes <= SMALL_BLOCK_BYTES) {
        block_count = min_i64(SHARED_SLAB_BYTES / size_class->block_bytes, SHARED_SLAB_MAX_BLOCKS);
        if (memory->shared_slab_bytes + block_count * size_class->block_bytes >
            memory->limit_bytes / SHARED_SLAB_BUDGET_DIVISOR)
            return false;
    }
    struct slab *slab = slab_create(memory, size_class, (int)block_count);
    if (!slab)
        return false;
    slab->pinner = &memory->pinner;
    count_pinned(memory, slab, 1);
    TAILQ_INSERT_TAIL(&memory->to_pin, slab, queue);
    return true;
}

/* Drops the lock while pinning. Requests have priority, so it pins only into room that is free. */
static void pin_slab(struct memory *memory, struct slab *slab)
{
    TAILQ_REMOVE(&memory->to_pin, slab, queue);
    int64_t size_bytes = slab_bytes(slab);
    if (size_bytes <= memory->limit_bytes - memory->used_bytes - memory->idle_bytes &&
        clock_now_ms() >= memory->pin_again_ms) {
        pthread_mutex_unlock(&memory->lock);
        slab_pin(slab);
        pthread_mutex_lock(&memory->lock);
        if (!slab->pin_handle)
            memory->pin_again_ms = clock_now_ms() + PIN_RETRY_MS;
    }
    if (!slab->pin_handle || size_bytes > memory->limit_bytes - memory->used_bytes - memory->idle_bytes) {
        count_pinned(memory, slab, -1);
        TAILQ_INSERT_TAIL(&memory->to_unpin, slab, queue);
        return;
    }
    offer(slab);
    begin_idling(memory, slab);
}

static bool has_chores(const struct memory *memory)
{
    return !TAILQ_EMPTY(&memory->to_pin) || !TAILQ_EMPTY(&memory->to_unpin);
}

static void run_chores(void *context);

/* Evicts the idle slabs that no longer fit, and frees them once the lock is dropped. A release must leave the pinned
   ones and not use the workers, since it may come after those have stopped. */
static void tidy_and_unlock(struct memory *memory, bool uses_workers)
{
    while (memory->idle_bytes > max_i64(memory->limit_bytes - memory->used_bytes, 0))
        evict(memory, TAILQ_FIRST(&memory->idle));
    if (uses_workers && !memory->chores_submitted && has_chores(memory)) {
        memory->chores_submitted = true;
        pool_submit(memory->workers, &memory->chores, run_chores, memory);
    }
    struct slab_queue doomed = TAILQ_HEAD_INITIALIZER(doomed);
    TAILQ_CONCAT(&doomed, &memory->to_free, queue);
    pthread_mutex_unlock(&memory->lock);
    slabs_destroy(&doomed);
}

static void run_chores(void *context)
{
    struct memory *memory = context;
    LOCK_SCOPE(&memory->lock);
    while ((memory->chores_submitted = has_chores(memory))) {
        TAILQ_CONCAT(&memory->to_free, &memory->to_unpin, queue);
        tidy_and_unlock(memory, false);
        pthread_mutex_lock(&memory->lock);
        if (!TAILQ_EMPTY(&memory->to_pin))
            pin_slab(memory, TAILQ_FIRST(&memory->to_pin));
    }
}

static void release_block(struct blob *blob)
{
    struct block *block = (struct block *)blob;
    struct slab *slab = block->slab;
    struct memory *memory = slab->memory;
    pthread_mutex_lock(&memory->lock);
    if (block->is_exempt) {
        slab->size_class->pinned_count += slab->pinner != NULL;
    } else {
        count_used(memory, block->caller, -(int64_t)blob->size_bytes);
        slab->size_class->out_count--;
    }
    caller_release(block->caller);
    slab_put_back(block);
    if (slab->free_count == 1)
        offer(slab);
    if (slab->free_count == slab->block_count)
        begin_idling(memory, slab);
    if (!slab->pinner && replace_with_pinned(memory, block))
        evict(memory, slab);
    tidy_and_unlock(memory, false);
}

struct blob *memory_allocate(struct memory *memory, struct caller *caller, size_t size_bytes, struct error *err)
{
    int64_t wanted_bytes = size_bytes > INT64_MAX ? INT64_MAX : (int64_t)size_bytes;
    struct size_class *size_class = &memory->classes[size_class_index(wanted_bytes)];
    pthread_mutex_lock(&memory->lock);
    bool fits = charge(memory, caller, wanted_bytes, err);
    int64_t demand = size_class->out_count += fits;
    struct block *block = fits ? take_pooled(memory, size_class) : NULL;
    tidy_and_unlock(memory, true);
    if (!fits)
        return NULL;
    if (!block && !(block = block_create_pageable(memory, size_class, err))) {
        LOCK_SCOPE(&memory->lock);
        count_used(memory, caller, -wanted_bytes);
        size_class->out_count--;
        return NULL;
    }
    block_open(block, size_bytes, release_block);
    block->demand = demand;
    block->caller = caller_retain(caller);
    return &block->blob;
}

static struct blob *allocate_exempt(struct allocator *allocator, size_t size_bytes, struct error *err)
{
    struct memory *memory = (struct memory *)allocator;
    struct block *block = block_create_pageable(memory, &memory->classes[size_class_index((int64_t)size_bytes)], err);
    if (!block)
        return NULL;
    block_open(block, size_bytes, release_block);
    block->is_exempt = true;
    return &block->blob;
}

struct memory *memory_create(int64_t limit_bytes, const struct pinner *pinner, struct pool *workers, struct error *err)
{
    struct memory *memory = allocate_zeroed(sizeof *memory, err);
    if (!memory)
        return NULL;
    *memory = (struct memory){{allocate_exempt}, limit_bytes, .workers = workers, .lock = BUSY_MUTEX_INITIALIZER};
    if (pinner)
        memory->pinner = *pinner;
    TAILQ_INIT(&memory->idle);
    TAILQ_INIT(&memory->to_pin);
    TAILQ_INIT(&memory->to_unpin);
    TAILQ_INIT(&memory->to_free);
    for (int i = 0; i < SIZE_CLASS_COUNT; i++)
        memory->classes[i].block_bytes = size_class_bytes(i);
    return memory;
}

void memory_destroy(struct memory *memory)
{
    if (!memory)
        return;
    slabs_destroy(&memory->idle);
    slabs_destroy(&memory->to_pin);
    slabs_destroy(&memory->to_unpin);
    free(memory);
}

struct allocator *memory_exempt_allocator(struct memory *memory)
{
    return &memory->exempt;
}

bool memory_reserve(struct memory *memory, struct caller *caller, int64_t size_bytes, struct error *err)
{
    pthread_mutex_lock(&memory->lock);
    bool fits = charge(memory, caller, size_bytes, err);
    tidy_and_unlock(memory, true);
    return fits;
}

void memory_unreserve(struct memory *memory, struct caller *caller, int64_t size_bytes)
{
    LOCK_SCOPE(&memory->lock);
    count_used(memory, caller, -size_bytes);
}

static struct block *own_block(const struct memory *memory, struct blob *blob)
{
    struct block *block = (struct block *)blob;
    return blob->destroy == release_block && block->slab->memory == memory ? block : NULL;
}

void memory_disown(struct memory *memory, struct blob *blob)
{
    struct block *block = own_block(memory, blob);
    if (!block)
        return;
    LOCK_SCOPE(&memory->lock);
    count_used(memory, block->caller, -(int64_t)blob->size_bytes);
    count_used(memory, NULL, (int64_t)blob->size_bytes);
    caller_release(block->caller);
    block->caller = NULL;
}

void memory_forgo_pinning(struct memory *memory, struct blob *blob)
{
    struct block *block = own_block(memory, blob);
    if (block)
        block->stays_pageable = true;
}

bool memory_needs_pinning(struct memory *memory, struct blob *blob)
{
    struct block *block = own_block(memory, blob);
    return block && !block->slab->pinner;
}

void memory_pin(struct memory *memory, struct blob *blob)
{
    struct block *block = (struct block *)blob;
    pthread_mutex_lock(&memory->lock);
    bool is_first = memory_needs_pinning(memory, blob);
    if (is_first) {
        block->slab->pinner = &memory->pinner;
        block->slab->size_class->pinned_count += !block->is_exempt;
    }
    pthread_mutex_unlock(&memory->lock);
    size_t filled_bytes = blob->grown_bytes ? blob->grown_bytes : blob->size_bytes;
    if (is_first)
        block->slab->pin_handle = memory->pinner.pin(memory->pinner.context, blob->data, filled_bytes);
}

/* Needs the lock. */
static void set_exempt(struct memory *memory, struct block *block, bool is_exempt)
{
    int64_t change = (int64_t)block->is_exempt - is_exempt;
    block->is_exempt = is_exempt;
    count_used(memory, block->caller, change * (int64_t)block->blob.size_bytes);
    block->slab->size_class->out_count += change;
    block->slab->size_class->pinned_count += block->slab->pinner ? change : 0;
}

void memory_exempt(struct memory *memory, struct blob *blob)
{
    struct block *block = own_block(memory, blob);
    if (!block)
        return;
    LOCK_SCOPE(&memory->lock);
    block->exemptions++;
    set_exempt(memory, block, true);
}

void memory_end_exemption(struct memory *memory, struct blob *blob)
{
    struct block *block = own_block(memory, blob);
    if (!block)
        return;
    pthread_mutex_lock(&memory->lock);
    if (--block->exemptions == 0 && blob->references > 1)
        set_exempt(memory, block, false);
    tidy_and_unlock(memory, false);
}

void memory_trim(struct memory *memory)
{
    double now_ms = clock_now_ms();
    pthread_mutex_lock(&memory->lock);
    struct slab *next = TAILQ_FIRST(&memory->idle);
    while (next && now_ms - next->idle_since_ms >= PAGEABLE_IDLE_MS) {
        struct slab *slab = next;
        next = TAILQ_NEXT(slab, queue);
        if (!slab->pinner || now_ms - slab->idle_since_ms >= PINNED_IDLE_MS)
            evict(memory, slab);
    }
    tidy_and_unlock(memory, true);
}

int64_t memory_used_bytes(struct memory *memory)
{
    return memory->used_bytes;
}

int64_t memory_idle_bytes(struct memory *memory)
{
    return memory->idle_bytes;
}
