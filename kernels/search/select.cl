// Streaming top-k. Each query has a pool of candidates and a threshold, which top_k scores are known to reach. Tile
// after tile, a score joins the pool only if it reaches the threshold, and a span is read only if its maximum does.
#include "search/line.clh"
#include "search/trim.clh"

// A GPU waits long for each load, so it starts this many before it branches. In a search, each also loads row terms.
#define LOADS (IS_CPU ? 1 : ROWS_DTYPE ? 2 : 8)
#define MAXIMA_LOADS (IS_CPU ? 1 : 16)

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
    for (int first = get_local_id(0); first < line->spans; first += MAXIMA_LOADS * GROUP_ITEMS) {
        uint reaching = 0;
#pragma unroll
        for (int i = 0; i < MAXIMA_LOADS; i++)
            reaching |= (uint) !(line->maxima[min(first + i * GROUP_ITEMS, line->spans - 1)] < least) << i;
        for (; reaching; reaching &= reaching - 1) {
            int span = first + popcount(~reaching & (reaching - 1)) * GROUP_ITEMS;
            if (span < line->spans && eligible_in(line, span) &&
                reaches(entry_of(line->maxima[span], line->first_col + (long)span * SPAN), threshold))
                open[TAKE_NEXT(&shared->open_count)] = span;
        }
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
    for (uint bucket = get_local_id(0); bucket < bucket_count; bucket += GROUP_ITEMS) {
        score_t most = LOWEST;
        for (uint first = bucket; first < line->spans; first += MAXIMA_LOADS * bucket_count)
#pragma unroll
            for (uint i = 0, span = first; i < MAXIMA_LOADS; i++, span += bucket_count)
                most = LARGER(line->maxima[span < line->spans ? span : first], most);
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
    for (uint i = get_local_id(0) / TEAM_ITEMS; i < count; i += GROUP_ITEMS / TEAM_ITEMS)
        prefetch_row(&line->rows, index_of(entries[i]));
    for (uint first = 0; first < count; first += GROUP_ITEMS / TEAM_ITEMS) {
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

// It alternates between the two ends of the list, so that the threshold rises early even if the scores are sorted.
INLINE int nth_open(global const int *open, uint count, uint nth)
{
    return open[nth % 2 ? count - 1 - nth / 2 : nth / 2];
}

// Adds to the pool the band's scores in one batch of the open spans.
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
    uint count = min((uint)BATCH_SPANS(GROUP_ITEMS), open_count - first) * SPAN;
    for (uint start = get_local_id(0); start < count; start += LOADS * GROUP_ITEMS) {
#if ROWS_DTYPE && IS_CPU
        // Few of a screened span's rows survive, so most are rejected eight at a time.
        if (line->is_screened && start % 8 == 0 &&
            maximum_of(line, nth_open(open, open_count, first) * SPAN + start, 8, true, true, false) < least_score) {
            start += 7;
            continue;
        }
#endif
        int cols[LOADS];
        score_t scores[LOADS];
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            uint at = min(start + i * GROUP_ITEMS, count - 1);
            cols[i] = nth_open(open, open_count, first + (IS_CPU ? 0 : at / SPAN)) * SPAN + at % SPAN;
            scores[i] = score_at(line, min(cols[i], line->cols - 1));
        }
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            if (scores[i] < least_score || start + i * GROUP_ITEMS >= count || cols[i] >= line->cols ||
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
    for (uint span = get_local_id(0); span < count; span += GROUP_ITEMS) {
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
#pragma unroll 4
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
    for (uint first = 0, scored = pool->count;; first += BATCH_SPANS(GROUP_ITEMS)) {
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
kernel void keep_best(global entry_t *pools, long capacity, global entry_t *thresholds, global uint2 *counts,
                      global int *lists, int top_k, int spare, int most_survivors, int bucket_count, int index_bits,
                      int is_first, int is_last, TILE_PARAMS SEARCH_PARAMS)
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
    for (uint i = get_local_id(0); is_last && i < pool.top_k; i += GROUP_ITEMS)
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

// The first of the columns in `left` that has the greatest key. Branchless, since comparisons would be mispredicted.
INLINE int best_column(const bits8_t keys[SHORT_LINE / 8], int cols, uint left)
{
#if IS_CPU
    if (cols < 8) {
        // Loading a vector would wait for the stores of its keys, which takes longer than this.
        bits_t greatest = 0;
        int first = 0;
#pragma nounroll
        for (int col = cols - 1; col >= 0; col--) {
            bits_t key = ((const bits_t *)keys)[col], takes = -(bits_t)((left >> col & 1) & (key >= greatest));
            greatest ^= (greatest ^ key) & takes;
            first ^= (first ^ col) & (int)takes;
        }
        return first;
    }
#endif
    const bits8_t lanes = (bits8_t)(0, 1, 2, 3, 4, 5, 6, 7);
    bits8_t most = 0, chosen = SHORT_LINE;
    for (int v = (cols - 1) / 8; v >= 0; v--) {
        bits8_t takes = AS_BITS8((((bits8_t)1 << lanes & (bits_t)(left >> 8 * v)) != 0) & (keys[v] >= most));
        most ^= (most ^ keys[v]) & takes;
        chosen ^= (chosen ^ (lanes + (bits_t)(8 * v))) & takes;
    }
    bits8_t top = LARGER(most, most.s45670123);
    top = LARGER(top, top.s23016745);
    top = LARGER(top, top.s10325476);
    // Inverted, the first column is the greatest.
    chosen = ~chosen & AS_BITS8(most == top);
    chosen = LARGER(chosen, chosen.s45670123);
    chosen = LARGER(chosen, chosen.s23016745);
    return ~LARGER(chosen.s0, chosen.s1);
}

#define RESCORES_SHORT (ROWS_DTYPE && IS_CPU) // on a GPU, rescoring takes a team

#if RESCORES_SHORT
INLINE bits_t rescored_key(const struct line *line, int col)
{
    long row = line->first_col + col;
    return key_of(direct_score(line, partial_score(line->metric, line->query, &line->rows, row), row));
}

// The keys of l2's upper bounds, in a loop that is plain enough to vectorize. A bound that overflowed says nothing.
INLINE void key_bounds(struct line line, bits_t *keys)
{
    line.metric = METRIC_L2, line.has_row_terms = true, line.is_screened = false;
#pragma clang loop vectorize_width(8) interleave_count(1) vectorize(assume_safety)
    for (int col = 0; col < line.cols; col++) {
        score_t bound = score_at(&line, col);
        keys[col] = key_of(bound > -LARGEST ? bound : INFINITY);
    }
}
#endif

// Does all the work for lines of at most SHORT_LINE scores, by a selection sort. A work-item takes `stretch` queries.
// If few rows are wanted, one is rescored only when its upper bound is the best that is left.
kernel void select_short(long first, long end, long stretch, long query_count, long top_k, REPLY_PARAMS,
                         TILE_PARAMS SEARCH_PARAMS)
{
    long item = first + get_global_id(0);
    bits8_t vectors[SHORT_LINE / 8] = {0};
    bits_t *keys = (bits_t *)vectors;
    for (long query = item * stretch; item < end && query < min((item + 1) * stretch, query_count); query++) {
        const struct line line = LINE_FROM_PARAMS(query);
        uint left = cols ? (uint)eligible_in(&line, 0) & ~0u >> (SHORT_LINE - cols) : 0, bounded = 0;
#if RESCORES_SHORT
        if (rescores && !is_screened && 4 * top_k < cols) {
            key_bounds(line, keys);
            bounded = left;
        } else if (rescores) {
            for (int col = 0; col < cols; col++)
                keys[col] = rescored_key(&line, col);
        } else
#endif
            for (int col = 0; col < cols; col++)
                keys[col] = key_of(score_at(&line, col));
        for (long rank = 0; rank < top_k; rank++) {
            int chosen = left ? best_column(vectors, cols, left) : 0;
#if RESCORES_SHORT
            for (; bounded >> chosen & 1; chosen = best_column(vectors, cols, left)) {
                keys[chosen] = rescored_key(&line, chosen);
                bounded &= ~(1u << chosen);
            }
#endif
            entry_t entry = (entry_t)((ulong)keys[chosen], (ulong) ~(first_col + chosen));
            write_reply(REPLY_ARGS, query * top_k + rank, left && is_wanted(&line, entry) ? entry : NO_ENTRY);
            left &= ~(1u << chosen);
        }
    }
}
