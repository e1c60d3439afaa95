#include "device/residency.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/list.h"
#include "base/lock.h"
#include "base/patch.h"

/* A limit, because the list is searched for each operand of each job. */
enum { MAX_COPIES = 2048 };

/* A buffer that has lain idle for so long is freed. */
enum { MAX_IDLE_MS = 30000 };

/* The spare room for appends. It is within the slack that the pool allows when it reuses a buffer. */
enum { GROWTH_ROOM_DIVISOR = 10 };

/* Beginning another launch or transfer takes about as long as going over this much. */
enum { LEAST_GAP_BYTES = 64 << 10 };

static const int64_t BEFORE_ALL_HISTORY = INT64_MIN / 2;

struct copy {
    TAILQ_ENTRY(copy) by_use;
    struct blob *source;
    struct range range;
    struct device_buffer *buffer; /* a copy has this or, in the host's memory, `bytes` */
    struct blob *bytes;
    int64_t row_count;   /* that it holds, if it has source_rows */
    int64_t revision;    /* the source's, when the copy was filled */
    int64_t grown_bytes; /* the source's, when the copy was last used */
    bool is_only, has_rows, is_being_updated;
    char layout[];
};

/* Whether a copy may go. `newer` is the one that is being added, or NULL. */
typedef bool copy_test(const struct copy *copy, const struct copy *newer);

int64_t residency_roomy_bytes(int64_t size_bytes)
{
    return size_bytes + size_bytes / GROWTH_ROOM_DIVISOR;
}

static bool is_unused(const struct copy *copy, const struct copy *newer)
{
    (void)newer;
    return copy->buffer ? copy->buffer->users == 0 : copy->bytes->references == 1;
}

/* A copy with rows serves a few more or fewer of a matrix that grows. One of a much smaller part is another copy.
   Where rows are coupled, further ones change the last group, which neither this task nor one under way may see. */
static bool can_serve(const struct copy *copy, const struct plan_buffer *described)
{
    if (!copy->has_rows)
        return range_equals(copy->range, described->range);
    int64_t spare_bytes =
        (copy->buffer ? copy->buffer->size_bytes : (int64_t)copy->bytes->size_bytes) - described->size_bytes;
    bool is_changed = described->coupled_rows && (copy->row_count > described->rows.count || !is_unused(copy, NULL));
    return described->rows.pitch_bytes && copy->range.offset_bytes == described->range.offset_bytes &&
           (copy->row_count == described->rows.count || (copy->source->grown_bytes > 0 && !is_changed &&
                                                         spare_bytes >= 0 && spare_bytes <= described->size_bytes / 4));
}

/* One that lacks rows is taken only if no other has more. One that is being updated is the last choice. */
static struct copy *find_locked(struct residency *residency, const struct blob *source,
                                const struct plan_buffer *described)
{
    struct copy *found = NULL;
    int64_t found_rows = -1;
    for (struct copy *copy = TAILQ_FIRST(&residency->copies); copy && found_rows < described->rows.count;
         copy = TAILQ_NEXT(copy, by_use)) {
        int64_t rows = copy->is_being_updated ? -1 : copy->row_count;
        if (copy->source == source && (!found || rows > found_rows) && strcmp(copy->layout, described->layout) == 0 &&
            can_serve(copy, described))
            found = copy, found_rows = rows;
    }
    return found;
}

static struct copy *move_to_front_locked(struct residency *residency, struct copy *copy)
{
    TAILQ_REMOVE(&residency->copies, copy, by_use);
    TAILQ_INSERT_HEAD(&residency->copies, copy, by_use);
    return copy;
}

static void mark_filled(struct copy *copy, const struct plan_buffer *described)
{
    copy->range = described->range;
    copy->row_count = described->rows.count;
    copy->revision = copy->source->revision;
}

/* Of the wanted rows, those that were appended or overwritten since the copy was filled. They are in order and apart.
   False if that is not known; free stale->at either way. */
static bool list_stale_rows(const struct copy *copy, struct source_rows wanted, struct intervals *stale)
{
    if (!blob_list_overwritten(copy->source, copy->revision, stale) || !LIST_MAKE_ROOM(&stale->at, stale->count))
        return false;
    struct interval *at = stale->at, *end = at + stale->count + 1;
    end[-1] = (struct interval){wanted.offset_bytes + copy->row_count * wanted.pitch_bytes, INT64_MAX};
    qsort(at, (size_t)(end - at), sizeof *at, interval_compare);
    for (stale->count = 0; at < end; at++) {
        struct interval rows = {
            max_i64(at->first - wanted.offset_bytes, 0) / wanted.pitch_bytes,
            min_i64(divide_up(max_i64(at->end - wanted.offset_bytes, 0), wanted.pitch_bytes), wanted.count)};
        struct interval *last = stale->count > 0 ? &stale->at[stale->count - 1] : NULL;
        if (rows.first >= rows.end)
            continue;
        if (last && (rows.first - last->end) * wanted.pitch_bytes < LEAST_GAP_BYTES)
            last->end = max_i64(last->end, rows.end);
        else
            stale->at[stale->count++] = rows;
    }
    return true;
}

/* An update that is cut short leaves the copy's revision behind, so the next one does the same rows again. False if the
   copy would have to be filled whole while it is current, and so perhaps in use. */
static bool begin_update(struct copy *copy, const struct plan_buffer *described, struct finding *finding)
{
    if (!copy->has_rows || !list_stale_rows(copy, described->rows, &finding->stale)) {
        finding->stale.count = 0;
        if (copy->revision == copy->source->revision)
            return false;
        copy->revision = BEFORE_ALL_HISTORY;
    } else if (finding->stale.count == 0) {
        mark_filled(copy, described);
        return true;
    }
    copy->row_count = min_i64(copy->row_count, described->rows.count);
    /* The last group is about to change, so an update that is cut short must not still claim it. */
    if (described->coupled_rows && copy->row_count < described->rows.count)
        copy->row_count -= copy->row_count % described->coupled_rows;
    copy->is_being_updated = true;
    finding->outdated = copy;
    return true;
}

struct finding residency_use(struct residency *residency, const struct blob *source,
                             const struct plan_buffer *described)
{
    struct finding finding = {0};
    LOCK_SCOPE(&residency->lock);
    struct copy *copy = find_locked(residency, source, described);
    copy = copy && !copy->is_being_updated ? move_to_front_locked(residency, copy) : NULL;
    if (copy && (copy->revision != source->revision || copy->row_count < described->rows.count) &&
        !begin_update(copy, described, &finding))
        copy = NULL;
    *(copy ? &residency->pool.counters->resident_hits : &residency->pool.counters->resident_misses) += 1;
    if (copy) {
        finding.buffer = copy->buffer ? buffer_pool_use(&residency->pool, copy->buffer) : NULL;
        finding.bytes = blob_retain(copy->bytes);
        copy->grown_bytes = (int64_t)source->grown_bytes;
    }
    return finding;
}

void residency_end_update(struct residency *residency, struct copy *outdated, const struct plan_buffer *described)
{
    LOCK_SCOPE(&residency->lock);
    if (described)
        mark_filled(outdated, described);
    outdated->is_being_updated = false;
}

struct blob *residency_find_in_host(struct residency *residency, const struct blob *source,
                                    const struct plan_buffer *described)
{
    LOCK_SCOPE(&residency->lock);
    const struct copy *copy = find_locked(residency, source, described);
    return copy ? blob_retain(copy->bytes) : NULL;
}

struct device_buffer *residency_use_nearby(struct residency *residency, const struct blob *source, struct range wanted,
                                           int64_t most_bytes, struct range *held)
{
    struct copy *copy, *best = NULL;
    int64_t end_bytes = wanted.run_count > 1 ? range_end_bytes(wanted) - 1 : wanted.offset_bytes;
    LOCK_SCOPE(&residency->lock);
    TAILQ_FOREACH (copy, &residency->copies, by_use) {
        if (copy->source == source && !copy->layout[0] && copy->range.run_count == 1 &&
            copy->revision == source->revision && copy->range.offset_bytes <= wanted.offset_bytes &&
            range_end_bytes(copy->range) > end_bytes &&
            (copy->buffer->users || copy->buffer->size_bytes <= most_bytes)) {
            best = copy;
            end_bytes = range_end_bytes(copy->range);
        }
    }
    if (!best)
        return NULL;
    *held = best->range;
    return buffer_pool_use(&residency->pool, move_to_front_locked(residency, best)->buffer);
}

bool residency_is_in_use(struct residency *residency, const struct blob *source, const struct plan_buffer *described)
{
    LOCK_SCOPE(&residency->lock);
    const struct copy *copy = find_locked(residency, source, described);
    return copy && copy->buffer->users > 0;
}

static struct copy *find_any(struct residency *residency, const struct blob *source, bool must_be_only)
{
    struct copy *copy;
    LOCK_SCOPE(&residency->lock);
    TAILQ_FOREACH (copy, &residency->copies, by_use)
        if (copy->source == source && (copy->is_only || !must_be_only))
            break;
    return copy;
}

bool residency_has(struct residency *residency, const struct blob *source)
{
    return source->copies > 0 && find_any(residency, source, false);
}

/* Whether only copies still refer to the source. A race with another device between the two reads can at worst drop a
   copy that the host has too, since a blob that only one device holds has no copies on others. */
static bool is_stale(const struct copy *copy, const struct copy *newer)
{
    return copy->source->references == copy->source->copies && is_unused(copy, newer);
}

/* A copy with rows takes the place of one that has fewer. */
static bool is_outgrown(const struct copy *copy, const struct copy *newer)
{
    return copy->source == newer->source && copy->has_rows && !copy->is_only && is_unused(copy, NULL) &&
           copy->range.offset_bytes == newer->range.offset_bytes && copy->row_count <= newer->row_count &&
           strcmp(copy->layout, newer->layout) == 0;
}

/* A matrix that has grown leaves derived copies behind, each time as large as itself. One with rows can catch up, so
   it goes only if it has lain unused while the matrix outgrew its room. */
static bool is_derived_before_growth(const struct copy *copy, const struct copy *newer)
{
    return copy->source == newer->source && copy->layout[0] && is_unused(copy, NULL) && copy->grown_bytes > 0 &&
           copy->range.offset_bytes == newer->range.offset_bytes &&
           range_end_bytes(newer->range) >
               (copy->has_rows ? residency_roomy_bytes(copy->grown_bytes) : copy->grown_bytes);
}

/* Removes and returns the least recently used copy that passes the test, if there is one. */
static struct copy *take_oldest(struct residency *residency, copy_test *test, const struct copy *newer)
{
    LOCK_SCOPE(&residency->lock);
    struct copy *copy = TAILQ_LAST(&residency->copies, copies);
    while (copy && test && !test(copy, newer))
        copy = TAILQ_PREV(copy, copies, by_use);
    if (copy) {
        TAILQ_REMOVE(&residency->copies, copy, by_use);
        residency->copy_count--;
    }
    return copy;
}

static void put_in(struct residency *residency, struct copy *copy, bool as_oldest)
{
    LOCK_SCOPE(&residency->lock);
    if (as_oldest)
        TAILQ_INSERT_TAIL(&residency->copies, copy, by_use);
    else
        TAILQ_INSERT_HEAD(&residency->copies, copy, by_use);
    residency->copy_count++;
}

/* Frees the copy. Its buffer returns to the pool. */
static void discard(struct residency *residency, struct copy *copy)
{
    if (copy->is_only)
        copy->source->keeper = &lost_keeper;
    if (copy->buffer) {
        buffer_pool_use(&residency->pool, copy->buffer)->is_resident = false;
        buffer_pool_give_back(&residency->pool, copy->buffer);
    } else {
        residency->pool.counters->memory_bytes -= (int64_t)copy->bytes->size_bytes;
        blob_release(copy->bytes);
    }
    copy->source->copies--;
    blob_release(copy->source);
    free(copy);
}

static void discard_all(struct residency *residency, copy_test *test, const struct copy *newer)
{
    for (struct copy *copy; (copy = take_oldest(residency, test, newer));)
        discard(residency, copy);
}

static bool write_back(struct residency *residency, struct copy *copy, struct error *err)
{
    if (!copy->is_only)
        return true;
    if (!context_read(residency->pool.context, copy->buffer->memory, copy->source->data, copy->range.run_bytes, err))
        return false;
    copy->is_only = false;
    copy->source->keeper = NULL;
    return true;
}

enum eviction { EVICTED, NOTHING_TO_EVICT, EVICTION_FAILED };

static enum eviction evict_copy(struct residency *residency, struct error *err)
{
    struct copy *copy = take_oldest(residency, is_unused, NULL);
    if (!copy)
        return NOTHING_TO_EVICT;
    if (!is_stale(copy, NULL) && !write_back(residency, copy, err)) {
        put_in(residency, copy, false);
        return EVICTION_FAILED;
    }
    discard(residency, copy);
    return EVICTED;
}

bool residency_keep(struct residency *residency, struct blob *source, const struct plan_buffer *described,
                    struct device_buffer *buffer, struct blob *bytes, enum keeping keeping)
{
    if (buffer && buffer->is_resident)
        return true;
    pthread_mutex_lock(&residency->lock);
    const struct copy *known = find_locked(residency, source, described);
    bool is_known = known && !known->is_being_updated, is_full = residency->copy_count >= MAX_COPIES;
    pthread_mutex_unlock(&residency->lock);
    if (is_known)
        return true;
    struct error ignored;
    size_t layout_bytes = strlen(described->layout) + 1;
    struct copy *copy =
        is_full && evict_copy(residency, &ignored) == EVICTION_FAILED ? NULL : malloc(sizeof *copy + layout_bytes);
    if (!copy)
        return false;
    *copy = (struct copy){.buffer = buffer, .bytes = bytes, .is_only = keeping == KEEP_AS_ONLY};
    copy->source = blob_retain(source);
    source->copies++;
    mark_filled(copy, described);
    copy->has_rows = described->rows.pitch_bytes > 0;
    copy->grown_bytes = (int64_t)source->grown_bytes;
    memcpy(copy->layout, described->layout, layout_bytes);
    if (copy->buffer)
        copy->buffer->is_resident = true;
    else
        residency->pool.counters->memory_bytes += (int64_t)blob_retain(copy->bytes)->size_bytes;
    if (copy->is_only)
        source->keeper = residency->keeper;
    if (copy->has_rows)
        discard_all(residency, is_outgrown, copy);
    if (copy->grown_bytes > 0)
        discard_all(residency, is_derived_before_growth, copy);
    put_in(residency, copy, keeping == KEEP_AS_SPARE);
    return true;
}

bool residency_shed(struct residency *residency)
{
    return evict_copy(residency, &(struct error){0}) == EVICTED;
}

struct device_buffer *residency_allocate(struct residency *residency, int64_t size_bytes, bool grows, bool is_exact,
                                         struct error *err)
{
    struct buffer_pool *pool = &residency->pool;
    struct device_buffer *buffer = buffer_pool_reuse(pool, size_bytes, is_exact);
    if (buffer)
        return buffer;
    /* Dropping stale copies first lets a temporary that is replaced again and again alternate between two buffers. */
    discard_all(residency, is_stale, NULL);
    while (!(buffer = buffer_pool_reuse(pool, size_bytes, is_exact)) &&
           pool->total_bytes > pool->limit_bytes - size_bytes) {
        enum eviction eviction = buffer_pool_free_oldest(pool) ? EVICTED : evict_copy(residency, err);
        if (eviction == EVICTION_FAILED)
            return NULL;
        if (eviction == NOTHING_TO_EVICT)
            break;
    }
    int64_t roomy_bytes = residency_roomy_bytes(size_bytes);
    bool has_room =
        roomy_bytes <= min_i64(pool->limit_bytes - pool->total_bytes, context_caps(pool->context)->max_alloc_bytes);
    return buffer ? buffer : buffer_pool_create(pool, grows && has_room ? roomy_bytes : size_bytes, NULL, err);
}

struct device_buffer *residency_allocate_spare(struct residency *residency, int64_t size_bytes)
{
    struct buffer_pool *pool = &residency->pool;
    const struct device_caps *caps = context_caps(pool->context);
    if (caps->shares_host_memory || size_bytes == 0 || residency->copy_count >= MAX_COPIES / 2)
        return NULL;
    struct device_buffer *buffer = buffer_pool_reuse(pool, size_bytes, false);
    bool has_room = size_bytes <= min_i64(pool->limit_bytes / 2 - pool->total_bytes, caps->max_alloc_bytes);
    return buffer || !has_room ? buffer : buffer_pool_create(pool, size_bytes, NULL, &(struct error){0});
}

bool residency_write_back(struct residency *residency, struct blob *source, struct error *err)
{
    return source->keeper != residency->keeper || write_back(residency, find_any(residency, source, true), err);
}

bool residency_evict_all(struct residency *residency, struct error *err)
{
    enum eviction eviction = EVICTED;
    while (eviction == EVICTED)
        eviction = evict_copy(residency, err);
    buffer_pool_trim(&residency->pool, 0);
    return eviction == NOTHING_TO_EVICT;
}

void residency_trim(struct residency *residency)
{
    discard_all(residency, is_stale, NULL);
    buffer_pool_trim(&residency->pool, MAX_IDLE_MS);
}

void residency_abandon(struct residency *residency)
{
    discard_all(residency, NULL, NULL);
    buffer_pool_trim(&residency->pool, 0);
}
