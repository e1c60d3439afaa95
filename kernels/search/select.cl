// Streaming top-k. Each query has a pool of candidates and a threshold, which top_k scores are known to reach. Tile
// after tile, a score joins the pool only if it reaches the threshold, and a span of scores is read only if its maximum
// does. ROWS_DTYPE is set for a search, whose tiles hold products that have yet to become scores.
#include "search/trim.clh"

#define BATCH_SPANS (IS_CPU ? 1 : GPU_BATCH_SPANS)
// A GPU waits long for each load, so it starts this many before it branches on any.
#define LOADS (IS_CPU ? 1 : 8)

#define TILE_PARAMS global const void *scores, long pitch, long first_col, int cols, global score_t *maxima

#if ROWS_DTYPE
#include "search/rows.clh"

// With `rescores`, the tile's scores are only upper bounds, and those that reach the threshold are computed again,
// directly. With `is_screened` as well, the tile holds the 32-bit integer products of the `quantized` rows.
#define SEARCH_PARAMS                                                                                                  \
    , int metric, global const score_t *row_terms, int has_row_terms, global const query_terms_t *query_terms,         \
        int rescores, global const score_t *queries, ROWS_PARAMS, int is_screened, global const uchar *quantized,      \
        global const ulong *eligible, int eligible_count, global const entry_t *floors, global int *status
#define SEARCH_FIELDS(query)                                                                                           \
    , metric, row_terms, has_row_terms, query_terms[query], rescores, queries + (query)*query_pitch(width),            \
        ROWS_FROM_PARAMS, DTYPE == F32 &&is_screened, quantized, eligible, eligible_count, query, floors[query]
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
    int rescores;
    global const score_t *query;
    struct rows rows;
    int is_screened;
    global const uchar *quantized;
    global const ulong *eligible;
    int eligible_count;
    long query_index;
    entry_t floor; // of the caller's threshold
#endif
};

#define SPAN_COUNT ((cols + SPAN - 1) / SPAN)
#define LINE_FROM_PARAMS(query)                                                                                        \
    {                                                                                                                  \
        scores, (query)*pitch, first_col, cols, SPAN_COUNT, maxima + (query)*SPAN_COUNT SEARCH_FIELDS(query)           \
    }

INLINE ulong eligible_in(const struct line *line, int span)
{
#if ROWS_DTYPE
    return eligible_bits(line->eligible, line->eligible_count, span, line->query_index);
#else
    return ULONG_MAX;
#endif
}

INLINE bool is_eligible(const struct line *line, int col)
{
    return eligible_in(line, col / SPAN) >> col % SPAN & 1;
}

#if ROWS_DTYPE
INLINE global const score_t *quantized_terms(const struct line *line, int col)
{
    return (global const score_t *)(line->quantized + TERMS_OFFSET((ulong)line->first_col + col, line->rows.width));
}
#endif

INLINE score_t score_at(const struct line *line, int col)
{
    score_t score = load_as(DTYPE, line->scores, line->start + col);
#if ROWS_DTYPE
    global const score_t *terms = quantized_terms(line, col);
    if (line->is_screened)
        score = UPPER_BOUND((score_t)((global const int *)line->scores)[line->start + col],
                            terms[TERM_STEP * CHUNK_ROWS], terms[TERM_ERROR * CHUNK_ROWS],
                            terms[TERM_OFFSET * CHUNK_ROWS], line->query_terms.WEIGHT, line->query_terms.ERROR_WEIGHT);
    else if (line->has_row_terms)
        score = WITH_ROW_TERM(score, line->row_terms[line->first_col + col], line->query_terms.WEIGHT, line->metric);
    score = with_query_terms(score, line->query_terms, line->metric);
#endif
    return score;
}

// `is_aligned`, `is_screened` and `is_filtered` are constants.
INLINE score_t whole_span_maximum(const struct line *line, int first, bool is_aligned, bool is_screened,
                                  bool is_filtered)
{
    score8_t eight = LOWEST;
#if ROWS_DTYPE
    global const score8_t *terms = (global const score8_t *)quantized_terms(line, first);
    ulong bits = eligible_in(line, first / SPAN);
#endif
#pragma unroll
    for (int i = 0; i < SPAN; i += 8) {
        int col = first + i;
        score8_t scores = load_eight(DTYPE, line->scores, line->start + col, is_aligned);
#if ROWS_DTYPE
        if (is_screened)
            scores = UPPER_BOUND(
                CONVERT(((global const int8 *)line->scores)[(ulong)(line->start + first) / 8 + i / 8], JOIN(SCORE, 8)),
                terms[(TERM_STEP * CHUNK_ROWS + i) / 8], terms[(TERM_ERROR * CHUNK_ROWS + i) / 8],
                terms[(TERM_OFFSET * CHUNK_ROWS + i) / 8], line->query_terms.WEIGHT,
                (score8_t)line->query_terms.ERROR_WEIGHT);
        else if (line->has_row_terms)
            scores = WITH_ROW_TERM(scores, load_eight(DTYPE, line->row_terms, line->first_col + col, true),
                                   (score8_t)line->query_terms.WEIGHT, line->metric);
        if (is_filtered)
            scores = ((bits8_t)(1, 2, 4, 8, 16, 32, 64, 128) & (bits_t)(bits >> i)) != 0 ? scores : (score8_t)LOWEST;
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

INLINE score_t span_maximum(const struct line *line, int span, bool is_aligned)
{
    score_t most = LOWEST;
    ulong bits = eligible_in(line, span);
    if (span >= line->cols / SPAN || popcount(bits) < 4) {
        for (; bits; bits &= bits - 1) {
            int col = span * SPAN + popcount(~bits & (bits - 1));
            if (col < line->cols)
                most = LARGER(score_at(line, col), most);
        }
        return most;
    }
#if ROWS_DTYPE
    if (line->is_screened)
        return ~bits ? whole_span_maximum(line, span * SPAN, true, true, true)
                     : whole_span_maximum(line, span * SPAN, true, true, false);
    if (~bits)
        return whole_span_maximum(line, span * SPAN, false, false, true);
#endif
    return is_aligned ? whole_span_maximum(line, span * SPAN, true, false, false)
                      : whole_span_maximum(line, span * SPAN, false, false, false);
}

// Writes each span's maximum. A work-item takes `stretch` spans of one query.
kernel void find_maxima(long first, long end, int stretch, TILE_PARAMS SEARCH_PARAMS)
{
    long item = first + get_global_id(0);
    if (item >= end)
        return;
#if ROWS_DTYPE
    if (is_screened && *status)
        return;
#endif
    int stretches = (SPAN_COUNT + stretch - 1) / stretch, start = item % stretches * stretch;
    const struct line line = LINE_FROM_PARAMS(item / stretches);
    for (int span = start; span < min(start + stretch, line.spans); span++)
        line.maxima[span] = span_maximum(&line, span, IS_CPU ? true : pitch % 8 == 0);
}

struct shared {
    struct trimming trimming;
    uint open_count, pool_count, status;
#if ROWS_DTYPE
    score_t parts[ITEMS];
#endif
};

struct pool {
    global entry_t *entries;
    uint count, top_k, spare; // it is trimmed when it has more than top_k + spare entries
    entry_t threshold;
    int index_bits;
    uint survivors, most_survivors; // of screening, in all tiles so far
};

INLINE void raise_threshold(const struct line *line, struct pool *pool, entry_t threshold)
{
#if ROWS_DTYPE
    // An upper bound that overflowed is NaN or -infinity, whatever the true score. If the query's terms are finite,
    // that score is below -LARGEST / 4, so only a threshold above this is sure to exclude it rightly.
    if (line->rescores && !(isfinite(line->query_terms.BIAS) && threshold.x > key_of(-LARGEST / 4)))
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
    score_t least = score_of((bits_t)threshold.x);
    for (int first = get_local_id(0); first < line->spans; first += LOADS * ITEMS) {
        score_t maxima[LOADS];
#pragma unroll
        for (int i = 0; i < LOADS; i++)
            maxima[i] = line->maxima[min(first + i * ITEMS, line->spans - 1)];
#pragma unroll
        for (int i = 0, span = first; i < LOADS; i++, span += ITEMS)
            if (!(maxima[i] < least) && span < line->spans &&
                reaches(entry_of(maxima[i], line->first_col + (long)span * SPAN), threshold) && eligible_in(line, span))
                open[TAKE_NEXT(&shared->open_count)] = span;
    }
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
    // A bucket of only NaNs and ineligible rows has the maximum LOWEST, though no row has that score.
    return (entry_t)(key <= key_of(LOWEST) ? 0 : (ulong)key, 0);
}

#if ROWS_DTYPE
INLINE score_t direct_score(const struct line *line, score_t sum, long row)
{
    return within_range(line->metric == METRIC_COSINE ? sum * line->row_terms[row] : sum, line->metric);
}

INLINE void rescore(const struct line *line, global entry_t *entries, uint count, local struct shared *shared)
{
    for (uint first = 0; first < count; first += TEAMS) {
        uint i = first + get_local_id(0) / TEAM_ITEMS;
        long row = i < count ? index_of(entries[i]) : 0;
        score_t part = i < count ? partial_score(line->metric, line->query, &line->rows, row) : 0;
        SYNC();
        score_t score = sum_over_team(part, shared->parts);
        if (i < count && rank_in_team() == 0)
            entries[i] = entry_of(direct_score(line, score, row), row);
    }
    SYNC();
}
#endif

// The scores that one pass over a tile takes: those that reach both the pool's threshold and `least`, and whose keys
// are below `ceiling`.
struct band {
    entry_t least;
    ulong ceiling;
};

INLINE entry_t least_in(struct band band, const struct pool *pool)
{
    return reaches(band.least, pool->threshold) ? band.least : pool->threshold;
}

// Adds to the pool the band's scores in BATCH_SPANS open spans. It alternates between the two ends of the list, so that
// the threshold rises early even if the scores are sorted.
INLINE void read_batch(const struct line *line, struct pool *pool, struct band band, global const int *open, uint first,
                       uint open_count, local struct shared *shared)
{
    SYNC();
    if (get_local_id(0) == 0)
        shared->pool_count = pool->count;
    SYNC();
    // One comparison with the least score rejects nearly every other. If it is NaN, it rejects none.
    entry_t least = least_in(band, pool);
    score_t least_score = score_of((bits_t)least.x);
    uint count = min((uint)BATCH_SPANS, open_count - first) * SPAN;
    for (uint start = get_local_id(0); start < count; start += LOADS * ITEMS) {
        int cols[LOADS];
        score_t scores[LOADS];
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            uint at = min(start + i * ITEMS, count - 1), nth = first + (IS_CPU ? 0 : at / SPAN);
            cols[i] = open[nth % 2 ? open_count - 1 - nth / 2 : nth / 2] * SPAN + at % SPAN;
            scores[i] = score_at(line, min(cols[i], line->cols - 1));
        }
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            if (scores[i] < least_score || start + i * ITEMS >= count || cols[i] >= line->cols ||
                !is_eligible(line, cols[i]))
                continue;
            entry_t entry = entry_of(scores[i], line->first_col + cols[i]);
            if (reaches(entry, least) && entry.x < band.ceiling)
                pool->entries[TAKE_NEXT(&shared->pool_count)] = entry;
        }
    }
    SYNC();
    pool->count = shared->pool_count;
}

// When top_k is too large for threshold_from_maxima(), this estimates a threshold from one sample of each span. If too
// few scores reach it, keep_best() starts again. A search never guesses, since samples ignore eligibility.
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

INLINE void trim_pool(const struct line *line, struct pool *pool, local struct shared *shared)
{
    entry_t threshold = trim(pool->entries, pool->count, pool->top_k, pool->index_bits, &shared->trimming);
    pool->count = pool->top_k;
#if ROWS_DTYPE && !IS_CPU
    // Radix select gives some value below the last entry, which depends on the order in which spans were read. The
    // count of survivors must not, since it decides which method gives the reply.
    for (uint i = 0; line->is_screened && i < pool->top_k; i++)
        threshold = i == 0 || reaches(threshold, pool->entries[i]) ? pool->entries[i] : threshold;
#endif
    raise_threshold(line, pool, threshold);
}

// Reads all open spans. Trimming the pool costs O(top_k), so it is put off until it can drop a good fraction of that,
// unless `trims_fully`. It stops, with no row rescored in vain, if too many survive screening.
INLINE void read_spans(const struct line *line, struct pool *pool, struct band band, global const int *open,
                       uint open_count, bool trims_fully, local struct shared *shared)
{
    for (uint first = 0, scored = pool->count;; first += BATCH_SPANS) {
        bool is_done = first >= open_count;
        bool is_full = pool->count > pool->top_k + (!is_done ? pool->spare : trims_fully ? 0 : pool->top_k / 4);
#if ROWS_DTYPE
        if (line->rescores && (is_done || is_full)) {
            // So few spans are quick to rescore. They may be all that a filter leaves, before there is any threshold.
            pool->survivors += line->is_screened && open_count > 2 * pool->top_k ? pool->count - scored : 0;
            if (pool->survivors > pool->most_survivors)
                return;
            // Exactly top_k need no trimming, but give a threshold.
            is_full |= pool->count == pool->top_k && pool->count > scored;
            rescore(line, pool->entries + scored, pool->count - scored, shared);
            scored = pool->top_k;
        }
#endif
        if (is_full)
            trim_pool(line, pool, shared);
        if (is_done)
            return;
        read_batch(line, pool, band, open, first, open_count, shared);
    }
}

INLINE void read_tile(const struct line *line, struct pool *pool, global int *open, uint bucket_count, bool is_first,
                      bool is_last, local struct shared *shared)
{
#if ROWS_DTYPE
    bool rescores = line->rescores,
         is_listed = !is_first || (line->is_screened && (line->eligible_count || line->floor.x));
    if (is_first)
        raise_threshold(line, pool, line->floor);
#else
    bool rescores = false, is_listed = !is_first;
#endif
    uint open_count = is_listed ? open_spans(line, pool->threshold, open, shared) : line->spans;
    struct band band = {NO_ENTRY, ULONG_MAX};
    bool has_guessed = false;
    if (bucket_count && open_count > 2 * pool->top_k) {
        // Upper bounds give no threshold, but show which rows to rescore first. Their true scores then give one.
        band.least = threshold_from_maxima(line, pool, min(bucket_count, (uint)line->spans), shared);
        if (!rescores)
            raise_threshold(line, pool, band.least);
        band.least = band.least.x > pool->threshold.x ? band.least : NO_ENTRY;
        is_listed = false;
    } else if (!ROWS_DTYPE && is_first) {
        pool->threshold = guess_threshold(line, pool, shared);
        has_guessed = pool->threshold.y != 0;
    }
    for (;; is_listed = has_guessed = false) {
        if (!is_listed)
            open_count = open_spans(line, least_in(band, pool), open, shared);
        read_spans(line, pool, band, open, open_count, is_last || rescores, shared);
        if (has_guessed && pool->count < pool->top_k) {
            pool->count = 0;
            pool->threshold = NO_ENTRY;
        } else if (band.least.x && pool->survivors <= pool->most_survivors) {
            band = (struct band){NO_ENTRY, band.least.x};
        } else {
            return;
        }
    }
}

INLINE bool is_wanted(const struct line *line, entry_t entry)
{
#if ROWS_DTYPE
    return reaches(entry, line->floor);
#else
    return true;
#endif
}

// One work-group for each query. After the last tile, its pool begins with top_k entries, padded with NO_ENTRY.
// `counts` holds each pool's entries and survivors.
GROUP_KERNEL void keep_best(global entry_t *pools, long capacity, global entry_t *thresholds, global uint2 *counts,
                            global int *lists, int top_k, int spare, int most_survivors, int bucket_count,
                            int index_bits, int is_first, int is_last, TILE_PARAMS SEARCH_PARAMS)
{
    local struct shared shared;
    long query = get_group_id(0);
    const struct line line = LINE_FROM_PARAMS(query);
    uint2 before = is_first ? (uint2)0 : counts[query];
    struct pool pool = {pools + query * capacity,
                        before.x,
                        top_k,
                        spare,
                        is_first ? NO_ENTRY : thresholds[query],
                        index_bits,
                        before.y,
                        most_survivors};
#if ROWS_DTYPE
    // Other work-groups may change the status, and this one's items must agree on it.
    if (get_local_id(0) == 0)
        shared.status = is_screened ? *status : 0;
    SYNC();
    if (!shared.status)
#endif
        read_tile(&line, &pool, lists + query * line.spans, bucket_count, is_first, is_last, &shared);

    SYNC();
    for (uint i = get_local_id(0); is_last && i < pool.top_k; i += ITEMS)
        if (i >= pool.count || !is_wanted(&line, pool.entries[i]))
            pool.entries[i] = NO_ENTRY;
    if (get_local_id(0) != 0)
        return;
    thresholds[query] = pool.threshold;
    counts[query] = (uint2)(pool.count, pool.survivors);
#if ROWS_DTYPE
    if (pool.survivors > pool.most_survivors)
        atomic_cmpxchg(status, PLAN_STATUS_OK, PLAN_STATUS_GAVE_UP);
#endif
}

// Does all the work for lines of at most SHORT_LINE scores, by a selection sort. A work-item takes `stretch` queries.
// Only a CPU rescores here, since that takes a team.
kernel void select_short(long first, long end, long stretch, long query_count, long top_k, REPLY_PARAMS,
                         TILE_PARAMS SEARCH_PARAMS)
{
    long item = first + get_global_id(0);
    for (long query = item * stretch; item < end && query < min((item + 1) * stretch, query_count); query++) {
        const struct line line = LINE_FROM_PARAMS(query);
        bits_t keys[SHORT_LINE];
        for (int col = 0; col < cols; col++)
#if ROWS_DTYPE && IS_CPU
            if (rescores)
                keys[col] = key_of(direct_score(&line, partial_score(metric, line.query, &line.rows, first_col + col),
                                                first_col + col));
            else
#endif
                keys[col] = key_of(score_at(&line, col));
        uint left = cols ? (uint)eligible_in(&line, 0) & ~0u >> (SHORT_LINE - cols) : 0;
        for (long rank = 0; rank < top_k; rank++) {
            // It has no branch on a comparison, which would be mispredicted. Going backwards gives ties to the first.
            bits_t most = 0;
            int chosen = 0;
#pragma nounroll
            for (int col = left ? cols - 1 : -1; col >= 0; col--) {
                bits_t takes = -(bits_t)((left >> col & 1) & (keys[col] >= most));
                most ^= (most ^ keys[col]) & takes;
                chosen ^= (chosen ^ col) & (int)takes;
            }
            entry_t entry = (entry_t)((ulong)most, (ulong) ~(first_col + chosen));
            write_reply(REPLY_ARGS, query * top_k + rank, left && is_wanted(&line, entry) ? entry : NO_ENTRY);
            left &= ~(1u << chosen);
        }
    }
}
