// Computes a tile of scores for search/select.cl on Hopper. It writes every span's maximum, but its products only if
// the maximum reaches the query's threshold, which is rare. Products are rounded to out_dtype, but stored as f32.
// Those of i8 are stored as they are: b is then a batch of the chunks that search/quantize.cl writes.

// Few queries read each row once. The rows should then not push out of L2 the code and data of the kernels that follow.
#define EVICTS_FIRST (CONSUMERS == 1)
#include "nvidia/wgmma_sources.clh"

#include "nvidia/half_pairs.clh"
#define SCORE_IS_INTEGER 0
#include "search/ranking.clh"

#define SPANS (TILE_N / SPAN)
#define SPAN_SUMS (SUMS / SPANS)

#define TERM_KINDS (DTYPE == I8 ? TERM_COUNT : 1)

// A lane's sums come in fours: two neighbours in row lane / 4, then the two that lie eight rows below.
#define COL_OF(i) ((i) / 4 * 8 + (i) % 2 + lane_id() % 4 * 2)
#define ROW_OF(i) ((i) / 2 % 2)

struct query {
    bool is_present;
    query_terms_t terms;
    entry_t threshold;
    ulong eligible; // of one span: each of a row's four lanes takes one
    global REAL *products;
    global float *maxima; // at the tile's first column
};

INLINE float larger(float a, float b)
{
    float result;
    __asm__("max.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b)); // passes over NaN
    return result;
}

INLINE float largest_in_row(float value)
{
#pragma unroll
    for (int distance = 1; distance <= 2; distance *= 2) {
        float other;
        PTX("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=f"(other) : "f"(value), "r"(distance));
        value = larger(value, other);
    }
    return value;
}

// Starts copying `count` terms, and zeros after them, to the warp's own local memory. Registers are too scarce to hold
// them while a tile is being summed.
INLINE void stage_terms(local float *to, global const float *from, int count)
{
#pragma unroll
    for (int first = 0; first < TILE_N; first += 4 * 32) {
        int at = first + 4 * lane_id();
        PTX("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(local_address(to + at)),
            "l"((ulong)(from + (at < count ? at : 0))), "r"(4 * clamp(count - at, 0, 4))
            : "memory");
    }
}

// Half of a span's eligibility bits, shifted to begin at this lane's first column.
INLINE uint own_bits(const struct query *query, int span, int half_span)
{
    uint bits;
    PTX("shfl.sync.idx.b32 %0, %1, %2, 31, -1;"
        : "=r"(bits)
        : "r"((uint)(query->eligible >> 32 * half_span)), "r"(lane_id() / 4 * 4 + span));
    return bits >> lane_id() % 4 * 2;
}

INLINE float2 rounded(float2 values, int dtype)
{
    return DTYPE == I8 || dtype == F32 ? values
           : DTYPE == F16              ? widen_f16_pair(round_to_f16_pair(values))
                                       : widen_bf16_pair(round_to_bf16_pair(values));
}

// This lane's share of each span's maxima. `has_terms`, `metric` and `is_filtered` are constants.
INLINE void find_maxima(const REAL sums[SUMS], local const float *terms, bool has_terms, int metric, bool is_filtered,
                        const struct query queries[2], float maxima[2][SPANS])
{
    uint bits[2];
#pragma unroll
    for (int i = 0; i < SUMS; i += 4) {
        float2 pairs[TERM_KINDS];
#pragma unroll
        for (int kind = 0; kind < TERM_KINDS; kind++)
            pairs[kind] = has_terms ? *(local const float2 *)(terms + kind * TILE_N + COL_OF(i)) : (float2)0;
#pragma unroll
        for (int j = i; j < i + 4; j++) {
            const struct query *query = &queries[ROW_OF(j)];
#define TERM(kind) (j % 2 ? pairs[kind].y : pairs[kind].x)
#if DTYPE == I8
            // A plain conversion would be hoisted out of the caller's branches, and take another register for each sum.
            float product;
            PTX("cvt.rn.f32.s32 %0, %1;" : "=f"(product) : "r"(sums[j]));
            float partial = UPPER_BOUND(product, TERM(TERM_STEP), TERM(TERM_ERROR), TERM(TERM_OFFSET),
                                        query->terms.WEIGHT, query->terms.ERROR_WEIGHT);
#else
            float partial = has_terms ? WITH_ROW_TERM(sums[j], TERM(0), query->terms.WEIGHT, metric) : sums[j];
#endif
            float *most = &maxima[ROW_OF(j)][i / SPAN_SUMS];
            if (j % SPAN_SUMS == 2 * ROW_OF(j))
                *most = -INFINITY;
            const int bit = j % SPAN_SUMS / 4 * 8 + j % 2;
            if (is_filtered && bit % 32 == 0)
                bits[ROW_OF(j)] = own_bits(query, i / SPAN_SUMS, bit / 32);
            if (!is_filtered || bits[ROW_OF(j)] & 1u << bit % 32)
                *most = larger(*most, partial);
        }
    }
}

INLINE void find_any_maxima(const REAL sums[SUMS], local const float *terms, bool has_terms, int metric,
                            bool is_filtered, const struct query queries[2], float maxima[2][SPANS])
{
    if (DTYPE != I8 && !has_terms)
        find_maxima(sums, terms, false, METRIC_DOT, is_filtered, queries, maxima);
    else if (DTYPE != I8 && metric == METRIC_COSINE)
        find_maxima(sums, terms, true, METRIC_COSINE, is_filtered, queries, maxima);
    else
        find_maxima(sums, terms, true, METRIC_DOT, is_filtered, queries, maxima);
}

// Each of a row's four lanes takes one span. Returns a bit for each lane whose span reaches the threshold.
INLINE uint write_maximum(const float maxima[SPANS], const struct query *query, long first_index, int cols,
                          int out_dtype, int metric)
{
    int own = lane_id() % 4;
    float most = 0;
#pragma unroll
    for (int span = 0; span < SPANS; span++) {
        float whole = largest_in_row(maxima[span]);
        most = span == own ? whole : most;
    }
    most = with_query_terms(rounded((float2)most, out_dtype).x, query->terms, metric);
    bool is_present = query->is_present & (own * SPAN < min(cols, TILE_N));
    if (is_present)
        query->maxima[own] = most;
    uint lanes;
    PTX("{.reg .pred p; setp.ne.b32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1;}"
        : "=r"(lanes)
        : "r"((int)(is_present & reaches(entry_of(most, first_index + own * SPAN), query->threshold))));
    return lanes;
}

INLINE void write_spans(const REAL sums[SUMS], int row, uint lanes, global REAL *products, int out_dtype)
{
#pragma unroll
    for (int span = 0; span < SPANS; span++)
        if (lanes >> (lane_id() / 4 * 4 + span) & 1)
#pragma unroll
            for (int i = span * SPAN_SUMS + 2 * row; i < (span + 1) * SPAN_SUMS; i += 4)
                *(global float2 *)(products + COL_OF(i)) =
                    rounded((float2)(as_float(sums[i]), as_float(sums[i + 1])), out_dtype);
}

INLINE void sum_tile(struct ring *ring, int consumer, uint steps, REAL sums[SUMS])
{
    uint previous = 0;
#pragma unroll 1
    for (uint step = 0; step < steps; step++, advance(ring))
        previous = multiply_stage(ring, consumer, step, previous, sums);
    await_products(sums);
    release_stage(previous);
}

// out_row is a whole number of spans, and the batch has `all_cols` columns together. Buffers that do not apply are
// null: the first tile has no thresholds yet, and only a screen has a status, which is set once it has given up.
WGMMA_KERNEL sift_tiles(GEMM_PARAMS, global uint *maps, int out_dtype, long first_col, int all_cols,
                        global float *all_maxima, global const entry_t *thresholds, int metric,
                        global const float *row_terms, global const query_terms_t *query_terms,
                        global const ulong *eligible, int eligible_count, global const int *status)
{
    local uint drafts[MAPS][MAP_WORDS] __attribute__((aligned(128)));
    local float staged_terms[4 * CONSUMERS][TERM_KINDS * TILE_N] __attribute__((aligned(16)));
    if (status && *status)
        return;
    const struct extents size = {batch_count, m, n, k, n, count_steps(m, TILE_M) * count_steps(n, TILE_N), 1, k};
    const int warp = warp_id();
    global uint *map = publish_maps(maps, drafts, warp, MATRIX_ARGS(a), MATRIX_ARGS(b), &size);
    struct ring ring = open_ring();
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

    if (warp < 4) {
        produce(ring, &size, map, warp, false, DTYPE == I8);
        return;
    }
    take_registers();
    local float *terms = staged_terms[warp - 4];
    const bool has_terms = DTYPE == I8 || row_terms;
    REAL sums[SUMS];
    for (uint index = get_group_id(0); index < count_tiles(&size); index += get_num_groups(0)) {
        struct tile tile = find_tile(&size, index);
        int col = tile.batch * n + tile.col, cols = all_cols - col, first_row = tile.row + 16 * (warp - 4);
        int span = lane_id() % 4, span_cols = min(cols, TILE_N) - span * SPAN;

        // These loads arrive while the tile is being summed.
        struct query queries[2];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            int row = first_row + lane_id() / 4 + 8 * i;
            queries[i] = (struct query){row < m, query_terms && row < m ? query_terms[row] : (float4)(1, 1, 0, 0),
                                        thresholds && row < m ? thresholds[row] : NO_ENTRY,
                                        .products = (global REAL *)out + row * out_row + col,
                                        .maxima = all_maxima + (long)row * count_steps(all_cols, SPAN) + col / SPAN};
            queries[i].eligible =
                eligible_bits(eligible, row < m && span_cols > 0 ? eligible_count : 0, col / SPAN + span, row);
        }
        sync_warp();
        if (DTYPE == I8) {
            global const float *chunk_terms = (global const float *)(b + b_offset + tile.batch * b_batch + n * b_col);
#pragma unroll
            for (int kind = 0; kind < TERM_KINDS; kind++)
                stage_terms(terms + kind * TILE_N, chunk_terms + kind * CHUNK_ROWS + tile.col, TILE_N);
        } else if (has_terms) {
            stage_terms(terms, row_terms + first_col + col, cols);
        }

        sum_tile(&ring, warp / 4 - 1, count_steps(k, TILE_K), sums);
        PTX("cp.async.wait_all;" ::: "memory");
        sync_warp();
        if (first_row >= m)
            continue;
        if (DTYPE != I8 && alpha != 1) {
            PTX(""); // stops if-conversion: nearly every tile skips this block
#pragma unroll
            for (int i = 0; i < SUMS; i++)
                sums[i] *= alpha;
        }
        float maxima[2][SPANS];
        if (eligible_count || cols < TILE_N) {
            ulong present = span_cols >= SPAN ? ULONG_MAX : (1ul << max(span_cols, 0)) - 1;
            queries[0].eligible &= present;
            queries[1].eligible &= present;
            find_any_maxima(sums, terms, has_terms, metric, true, queries, maxima);
        } else {
            find_any_maxima(sums, terms, has_terms, metric, false, queries, maxima);
        }
        uint upper = write_maximum(maxima[0], &queries[0], first_col + col, cols, out_dtype, metric);
        uint lower = write_maximum(maxima[1], &queries[1], first_col + col, cols, out_dtype, metric);
        if (upper)
            write_spans(sums, 0, upper, queries[0].products, out_dtype);
        if (lower)
            write_spans(sums, 1, lower, queries[1].products, out_dtype);
    }
}
