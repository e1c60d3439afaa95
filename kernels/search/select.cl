// Keeps each query's best scores in a pool, tile after tile. A score enters only if it reaches the query's bar, which
// top_k others are known to reach, and a span is read only if its maximum does. ROWS_DTYPE is set for a search.
#include "search/trim.clh"

#define BATCH_SPANS (IS_CPU ? 1 : 16) // read between two looks at the pool's size: see plan/selection.c

#define TILE_PARAMS global const void *scores, long pitch, long first_col, int cols, global score_t *maxima

#if ROWS_DTYPE
#include "search/rows.clh"

// With a margin, scores from the tile are upper bounds, and those that reach the bar are computed again directly.
#define SEARCH_PARAMS                                                                                                  \
    , int metric, global const score_t *row_terms, int has_row_terms, global const query_terms_t *query_terms,         \
        score_t margin, global const score_t *queries, ROWS_PARAMS
#define SEARCH_FIELDS(query)                                                                                           \
    , metric, row_terms, has_row_terms, query_terms[query], margin, queries + (query)*query_pitch(width),              \
        ROWS_FROM_PARAMS
#else
#define SEARCH_PARAMS
#define SEARCH_FIELDS(query)
#endif

// One query's part of a tile.
struct line {
    global const void *scores;
    long start, first_col;
    int cols, spans;
    global score_t *maxima;
#if ROWS_DTYPE
    int metric;
    global const score_t *row_terms;
    int has_row_terms;
    query_terms_t query_terms;
    score_t margin;
    global const score_t *query;
    struct rows rows;
#endif
};

#define SPAN_COUNT ((cols + SPAN - 1) / SPAN)
#define LINE_FROM_PARAMS(query)                                                                                        \
    {                                                                                                                  \
        scores, (query)*pitch, first_col, cols, SPAN_COUNT, maxima + (query)*SPAN_COUNT SEARCH_FIELDS(query)           \
    }

INLINE bool is_masked(const struct line *line, int col)
{
#if ROWS_DTYPE
    return line->has_row_terms && isnan(line->row_terms[line->first_col + col]);
#else
    return false;
#endif
}

INLINE score_t score_at(const struct line *line, int col)
{
    score_t score = load_one(DTYPE, line->scores, line->start + col);
#if ROWS_DTYPE
    if (line->has_row_terms)
        score = WITH_ROW_TERM(score, line->row_terms[line->first_col + col], line->query_terms.WEIGHT, line->metric);
    score = with_query_terms(score, line->query_terms, line->metric);
#endif
    return score;
}

#define LARGER(candidate, most) ((candidate) > (most) ? (candidate) : (most)) // passes over NaN

INLINE score_t whole_span_maximum(const struct line *line, int first, bool is_aligned)
{
    score8_t eight = LOWEST;
#pragma unroll
    for (int i = 0; i < SPAN; i += 8) {
        int col = first + i;
        score8_t scores = load_eight(DTYPE, line->scores, line->start + col, is_aligned);
#if ROWS_DTYPE
        if (line->has_row_terms)
            scores = WITH_ROW_TERM(scores, load_eight(DTYPE, line->row_terms, line->first_col + col, true),
                                   (score8_t)line->query_terms.WEIGHT, line->metric);
#endif
        eight = LARGER(scores, eight);
    }
    JOIN(SCORE, 4) four = LARGER(eight.lo, eight.hi);
    JOIN(SCORE, 2) two = LARGER(four.lo, four.hi);
#if ROWS_DTYPE
    return with_query_terms(LARGER(two.x, two.y), line->query_terms, line->metric);
#else
    return LARGER(two.x, two.y);
#endif
}

// An item for each stretch of a query's spans.
kernel void find_maxima(long first, long end, int stretch, TILE_PARAMS SEARCH_PARAMS)
{
    long item = first + get_global_id(0);
    if (item >= end)
        return;
    int stretches = (SPAN_COUNT + stretch - 1) / stretch, start = item % stretches * stretch;
    const struct line line = LINE_FROM_PARAMS(item / stretches);
    for (int span = start; span < min(start + stretch, line.spans); span++) {
        score_t most = LOWEST;
        if (span >= cols / SPAN)
            for (int col = span * SPAN; col < cols; col++)
                most = LARGER(score_at(&line, col), most);
        else if (IS_CPU ? true : pitch % 8 == 0)
            most = whole_span_maximum(&line, span * SPAN, true);
        else
            most = whole_span_maximum(&line, span * SPAN, false);
        line.maxima[span] = most;
    }
}

struct shared {
    struct trimming trimming;
    uint open_count, pool_count;
#if ROWS_DTYPE
    score_t parts[ITEMS];
#endif
};

struct pool {
    global entry_t *entries;
    uint count, top_k;
    entry_t bar;
    int index_bits;
};

INLINE void raise_bar(const struct line *line, struct pool *pool, entry_t bar)
{
#if ROWS_DTYPE
    // A bound that has overflowed is NaN or -infinity, whatever the score. If the query's own terms are finite, that
    // score is below -LARGEST / 4, so a higher bar is right to exclude it. No other bar can be trusted.
    if (line->margin > 0 && !(isfinite(line->query_terms.BIAS) && bar.x > key_of(-LARGEST / 4)))
        return;
#endif
    pool->bar = reaches(bar, pool->bar) ? bar : pool->bar;
}

// Lists the spans whose maxima reach the bar.
INLINE uint open_spans(const struct line *line, entry_t bar, global int *open, local struct shared *shared)
{
    SYNC();
    if (get_local_id(0) == 0)
        shared->open_count = 0;
    SYNC();
#pragma unroll 4
    for (int span = get_local_id(0); span < line->spans; span += ITEMS)
        if (reaches(entry_of(line->maxima[span], line->first_col + (long)span * SPAN), bar))
            open[TAKE_NEXT(&shared->open_count)] = span;
    SYNC();
    return shared->open_count;
}

// Deals the spans into heaps. Each heap's maximum is some row's score, so top_k rows reach the top_k-th of those.
INLINE entry_t bar_from_maxima(const struct line *line, const struct pool *pool, uint heap_count,
                               local struct shared *shared)
{
    global entry_t *heaps = pool->entries + pool->count;
    for (uint heap = get_local_id(0); heap < heap_count; heap += ITEMS) {
        score_t most = LOWEST;
#pragma unroll 8
        for (uint span = heap; span < line->spans; span += heap_count)
            most = LARGER(line->maxima[span], most);
        heaps[heap] = entry_of(most, heap);
    }
    SYNC();
    bits_t key = (bits_t)trim(heaps, heap_count, pool->top_k, pool->index_bits, &shared->trimming).x;
    // A heap of NaNs and masked rows has the lowest maximum, though no row has that score.
    if (key <= key_of(LOWEST))
        return NO_ENTRY;
#if ROWS_DTYPE
    if (line->margin > 0) {
        score_t bound = score_of(key), share = line->metric == METRIC_L2 ? 8 * line->margin : 0;
        key = share < 1 ? key_of(bound - line->query_terms.SLACK - share * fabs(bound)) : 0;
    }
#endif
    return (entry_t)((ulong)key, 0);
}

#if ROWS_DTYPE
INLINE void score_again(const struct line *line, global entry_t *entries, uint count, local struct shared *shared)
{
    for (uint first = 0; first < count; first += TEAMS) {
        uint i = first + get_local_id(0) / TEAM_ITEMS;
        long row = i < count ? index_of(entries[i]) : 0;
        score_t part = i < count ? compare_in_lane(line->metric, line->query, &line->rows, row) : 0;
        SYNC();
        score_t score = add_lanes(part, shared->parts);
        if (i < count && lane_in_team() == 0)
            entries[i] = entry_of(
                within_range(line->metric == METRIC_COSINE ? score * line->row_terms[row] : score, line->metric), row);
    }
    SYNC();
}
#endif

// Takes the list from both ends in turn, so that sorted scores raise the bar early.
INLINE void read_batch(const struct line *line, struct pool *pool, global const int *open, uint first, uint open_count,
                       local struct shared *shared)
{
    SYNC();
    if (get_local_id(0) == 0)
        shared->pool_count = pool->count;
    SYNC();
    // Below this a score cannot reach the bar, which one comparison shows for nearly all. It may be NaN.
    score_t least = score_of((bits_t)pool->bar.x);
    for (uint i = get_local_id(0); i < min((uint)BATCH_SPANS, open_count - first) * SPAN; i += ITEMS) {
        uint nth = first + (IS_CPU ? 0 : i / SPAN);
        int col = open[nth % 2 ? open_count - 1 - nth / 2 : nth / 2] * SPAN + i % SPAN;
        if (col >= line->cols)
            continue;
        score_t score = score_at(line, col);
        if (score < least || is_masked(line, col))
            continue;
        entry_t entry = entry_of(score, line->first_col + col);
        if (reaches(entry, pool->bar))
            pool->entries[TAKE_NEXT(&shared->pool_count)] = entry;
    }
    SYNC();
#if ROWS_DTYPE
    if (line->margin > 0)
        score_again(line, pool->entries + pool->count, shared->pool_count - pool->count, shared);
#endif
    pool->count = shared->pool_count;
}

// Where top_k is too large for maxima to set a bar, one score from each span gives a good guess at it. If too
// few reach that, the tile is read again. A search does not guess, since that would not allow for masks and margins.
INLINE entry_t guess_bar(const struct line *line, const struct pool *pool, local struct shared *shared)
{
    uint count = line->cols / SPAN, wanted = pool->top_k / SPAN * 9 / 8 + 32;
    if (pool->top_k < 16 * SPAN || wanted > count / 2 || count > 2 * pool->top_k)
        return NO_ENTRY;
    for (uint span = get_local_id(0); span < count; span += ITEMS) {
        int col = span * SPAN + span * 37 % SPAN;
        pool->entries[span] = entry_of(score_at(line, col), col);
    }
    SYNC();
    return trim(pool->entries, count, wanted, pool->index_bits, &shared->trimming);
}

// Trimming takes time in proportion to top_k, so it waits until it can drop a good part of that.
INLINE void read_spans(const struct line *line, struct pool *pool, global const int *open, uint open_count,
                       bool is_last, local struct shared *shared)
{
    for (uint first = 0;; first += BATCH_SPANS) {
        bool is_done = first >= open_count;
        uint spare = !is_done ? pool->top_k : is_last ? 0 : pool->top_k / 4;
        if (pool->count > pool->top_k + spare) {
            raise_bar(line, pool, trim(pool->entries, pool->count, pool->top_k, pool->index_bits, &shared->trimming));
            pool->count = pool->top_k;
        }
        if (is_done)
            return;
        read_batch(line, pool, open, first, open_count, shared);
    }
}

// A group for each query. After the last tile, its pool begins with exactly top_k entries, made up with NO_ENTRY.
GROUP_KERNEL void keep_best(global entry_t *pools, long capacity, global entry_t *bars, global uint *counts,
                            global int *lists, int top_k, int heap_count, int index_bits, int is_last,
                            TILE_PARAMS SEARCH_PARAMS)
{
    local struct shared shared;
    long query = get_group_id(0);
    const struct line line = LINE_FROM_PARAMS(query);
    global int *open = lists + query * line.spans;
    bool is_first = first_col == 0;
    struct pool pool = {pools + query * capacity, is_first ? 0 : counts[query], top_k,
                        is_first ? NO_ENTRY : bars[query], index_bits};

    uint open_count = is_first ? line.spans : open_spans(&line, pool.bar, open, &shared);
    bool has_too_many = heap_count && open_count > 2 * pool.top_k;
    if (has_too_many)
        raise_bar(&line, &pool, bar_from_maxima(&line, &pool, min(heap_count, line.spans), &shared));
    bool has_guessed = false;
#if !ROWS_DTYPE
    if (is_first && !has_too_many) {
        pool.bar = guess_bar(&line, &pool, &shared);
        has_guessed = pool.bar.y != 0;
    }
#endif
    for (;; has_guessed = false) {
        if (has_too_many || is_first)
            open_count = open_spans(&line, pool.bar, open, &shared);
        read_spans(&line, &pool, open, open_count, is_last, &shared);
        if (!has_guessed || pool.count >= pool.top_k)
            break;
        pool.count = 0;
        pool.bar = NO_ENTRY;
    }

    for (uint i = pool.count + get_local_id(0); is_last && i < pool.top_k; i += ITEMS)
        pool.entries[i] = NO_ENTRY;
    if (get_local_id(0) == 0) {
        bars[query] = pool.bar;
        counts[query] = pool.count;
    }
}
