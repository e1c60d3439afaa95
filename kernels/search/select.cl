// Streaming top-k. Each query has a pool of candidates and a threshold, which top_k scores are known to reach. Tile
// after tile, a score joins the pool only if it reaches the threshold, and a span of scores is read only if its maximum
// does. ROWS_DTYPE is set for a search, whose tiles hold products that have yet to become scores.
#include "search/trim.clh"

#define BATCH_SPANS (IS_CPU ? 1 : GPU_BATCH_SPANS)

#define TILE_PARAMS global const void *scores, long pitch, long first_col, int cols, global score_t *maxima

#if ROWS_DTYPE
#include "search/rows.clh"

// If margin > 0, the tile's scores are only upper bounds, and those that reach the threshold are rescored exactly.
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
    score_t score = load_as(DTYPE, line->scores, line->start + col);
#if ROWS_DTYPE
    if (line->has_row_terms)
        score = WITH_ROW_TERM(score, line->row_terms[line->first_col + col], line->query_terms.WEIGHT, line->metric);
    score = with_query_terms(score, line->query_terms, line->metric);
#endif
    return score;
}

#define LARGER(candidate, most) ((candidate) > (most) ? (candidate) : (most)) // ignores a NaN candidate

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

// Writes each span's maximum. A work-item takes `stretch` spans of one query.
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
    entry_t threshold;
    int index_bits;
};

INLINE void raise_threshold(const struct line *line, struct pool *pool, entry_t threshold)
{
#if ROWS_DTYPE
    // An upper bound that overflowed is NaN or -infinity, whatever the true score. If the query's terms are finite,
    // that score is below -LARGEST / 4, so only a threshold above this is sure to exclude it rightly.
    if (line->margin > 0 && !(isfinite(line->query_terms.BIAS) && threshold.x > key_of(-LARGEST / 4)))
        return;
#endif
    pool->threshold = reaches(threshold, pool->threshold) ? threshold : pool->threshold;
}

// Lists the spans whose maxima reach the threshold.
INLINE uint open_spans(const struct line *line, entry_t threshold, global int *open, local struct shared *shared)
{
    SYNC();
    if (get_local_id(0) == 0)
        shared->open_count = 0;
    SYNC();
#pragma unroll 4
    for (int span = get_local_id(0); span < line->spans; span += ITEMS)
        if (reaches(entry_of(line->maxima[span], line->first_col + (long)span * SPAN), threshold))
            open[TAKE_NEXT(&shared->open_count)] = span;
    SYNC();
    return shared->open_count;
}

// Finds a threshold without reading any score. The spans are dealt round-robin into buckets. Each bucket's maximum is a
// different row's score, so at least top_k rows reach the top_k-th largest of those maxima.
INLINE entry_t threshold_from_maxima(const struct line *line, const struct pool *pool, uint bucket_count,
                                     local struct shared *shared)
{
    global entry_t *buckets = pool->entries + pool->count;
    for (uint bucket = get_local_id(0); bucket < bucket_count; bucket += ITEMS) {
        score_t most = LOWEST;
#pragma unroll 8
        for (uint span = bucket; span < line->spans; span += bucket_count)
            most = LARGER(line->maxima[span], most);
        buckets[bucket] = entry_of(most, bucket);
    }
    SYNC();
    bits_t key = (bits_t)trim(buckets, bucket_count, pool->top_k, pool->index_bits, &shared->trimming).x;
    // A bucket of only NaNs and masked rows has the maximum LOWEST, though no row has that score.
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
INLINE void rescore(const struct line *line, global entry_t *entries, uint count, local struct shared *shared)
{
    for (uint first = 0; first < count; first += TEAMS) {
        uint i = first + get_local_id(0) / TEAM_ITEMS;
        long row = i < count ? index_of(entries[i]) : 0;
        score_t part = i < count ? partial_score(line->metric, line->query, &line->rows, row) : 0;
        SYNC();
        score_t score = sum_over_team(part, shared->parts);
        if (i < count && rank_in_team() == 0)
            entries[i] = entry_of(
                within_range(line->metric == METRIC_COSINE ? score * line->row_terms[row] : score, line->metric), row);
    }
    SYNC();
}
#endif

// Adds to the pool the scores of BATCH_SPANS open spans that reach the threshold. It alternates between the two ends of
// the list, so that the threshold rises early even if the scores are sorted.
INLINE void read_batch(const struct line *line, struct pool *pool, global const int *open, uint first, uint open_count,
                       local struct shared *shared)
{
    SYNC();
    if (get_local_id(0) == 0)
        shared->pool_count = pool->count;
    SYNC();
    // One comparison with this rejects nearly every score. If it is NaN, it rejects none.
    score_t least = score_of((bits_t)pool->threshold.x);
    for (uint i = get_local_id(0); i < min((uint)BATCH_SPANS, open_count - first) * SPAN; i += ITEMS) {
        uint nth = first + (IS_CPU ? 0 : i / SPAN);
        int col = open[nth % 2 ? open_count - 1 - nth / 2 : nth / 2] * SPAN + i % SPAN;
        if (col >= line->cols)
            continue;
        score_t score = score_at(line, col);
        if (score < least || is_masked(line, col))
            continue;
        entry_t entry = entry_of(score, line->first_col + col);
        if (reaches(entry, pool->threshold))
            pool->entries[TAKE_NEXT(&shared->pool_count)] = entry;
    }
    SYNC();
#if ROWS_DTYPE
    if (line->margin > 0)
        rescore(line, pool->entries + pool->count, shared->pool_count - pool->count, shared);
#endif
    pool->count = shared->pool_count;
}

// When top_k is too large for threshold_from_maxima(), this estimates a threshold from one sample of each span. If too
// few scores reach it, keep_best() starts again. A search never guesses, since samples ignore masks and margins.
INLINE entry_t guess_threshold(const struct line *line, const struct pool *pool, local struct shared *shared)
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

// Reads all open spans. Trimming the pool costs O(top_k), so it is put off until it can drop a good fraction of that.
INLINE void read_spans(const struct line *line, struct pool *pool, global const int *open, uint open_count,
                       bool is_last, local struct shared *shared)
{
    for (uint first = 0;; first += BATCH_SPANS) {
        bool is_done = first >= open_count;
        uint spare = !is_done ? pool->top_k : is_last ? 0 : pool->top_k / 4;
        if (pool->count > pool->top_k + spare) {
            raise_threshold(line, pool,
                            trim(pool->entries, pool->count, pool->top_k, pool->index_bits, &shared->trimming));
            pool->count = pool->top_k;
        }
        if (is_done)
            return;
        read_batch(line, pool, open, first, open_count, shared);
    }
}

// One work-group for each query. After the last tile, its pool begins with top_k entries, padded with NO_ENTRY.
GROUP_KERNEL void keep_best(global entry_t *pools, long capacity, global entry_t *thresholds, global uint *counts,
                            global int *lists, int top_k, int bucket_count, int index_bits, int is_last,
                            TILE_PARAMS SEARCH_PARAMS)
{
    local struct shared shared;
    long query = get_group_id(0);
    const struct line line = LINE_FROM_PARAMS(query);
    global int *open = lists + query * line.spans;
    bool is_first = first_col == 0;
    struct pool pool = {pools + query * capacity, is_first ? 0 : counts[query], top_k,
                        is_first ? NO_ENTRY : thresholds[query], index_bits};

    uint open_count = is_first ? line.spans : open_spans(&line, pool.threshold, open, &shared);
    bool has_too_many = bucket_count && open_count > 2 * pool.top_k;
    if (has_too_many)
        raise_threshold(&line, &pool, threshold_from_maxima(&line, &pool, min(bucket_count, line.spans), &shared));
    bool has_guessed = false;
#if !ROWS_DTYPE
    if (is_first && !has_too_many) {
        pool.threshold = guess_threshold(&line, &pool, &shared);
        has_guessed = pool.threshold.y != 0;
    }
#endif
    for (;; has_guessed = false) {
        if (has_too_many || is_first)
            open_count = open_spans(&line, pool.threshold, open, &shared);
        read_spans(&line, &pool, open, open_count, is_last, &shared);
        if (!has_guessed || pool.count >= pool.top_k)
            break;
        pool.count = 0;
        pool.threshold = NO_ENTRY;
    }

    for (uint i = pool.count + get_local_id(0); is_last && i < pool.top_k; i += ITEMS)
        pool.entries[i] = NO_ENTRY;
    if (get_local_id(0) == 0) {
        thresholds[query] = pool.threshold;
        counts[query] = pool.count;
    }
}
