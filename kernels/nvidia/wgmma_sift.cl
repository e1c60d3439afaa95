// Computes a tile of scores for search/select.cl on Hopper. It writes every span's maximum, but its products only if
// the maximum reaches the query's threshold, which is rare. Products are rounded to out_dtype, but stored as f32.
#include "nvidia/wgmma_sources.clh"

#include "nvidia/half_pairs.clh"
#include "search/ranking.clh"

#define SPANS (TILE_N / SPAN)
#define SPAN_SUMS (SUMS / SPANS)
#define LANE_TERMS (TILE_N / 32)

// A lane's sums come in fours: two neighbours in row lane / 4, then the two that lie eight rows below.
#define COL_OF(i) ((i) / 4 * 8 + (i) % 2 + lane_id() % 4 * 2)
#define ROW_OF(i) ((i) / 2 % 2)

struct query {
    bool is_present;
    query_terms_t terms;
    entry_t threshold;
    global float *products, *maxima; // at the tile's first column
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

INLINE float2 rounded(float2 values, int dtype)
{
    return dtype == F32   ? values
           : DTYPE == F16 ? widen_f16_pair(round_to_f16_pair(values))
                          : widen_bf16_pair(round_to_bf16_pair(values));
}

// This lane's share of each span's maxima. `has_terms` and `metric` are constants.
INLINE void find_maxima(const float sums[SUMS], local const float *terms, bool has_terms, int metric,
                        const struct query queries[2], float maxima[2][SPANS])
{
#pragma unroll
    for (int i = 0; i < SUMS; i += 4) {
        float2 pair = has_terms ? *(local const float2 *)(terms + COL_OF(i)) : (float2)0;
#pragma unroll
        for (int j = i; j < i + 4; j++) {
            float term = j % 2 ? pair.y : pair.x, *most = &maxima[ROW_OF(j)][i / SPAN_SUMS];
            float partial = has_terms ? WITH_ROW_TERM(sums[j], term, queries[ROW_OF(j)].terms.WEIGHT, metric) : sums[j];
            *most = larger(j % SPAN_SUMS == 2 * ROW_OF(j) ? -INFINITY : *most, partial);
        }
    }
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

INLINE void write_spans(const float sums[SUMS], int row, uint lanes, global float *products, int out_dtype)
{
#pragma unroll
    for (int span = 0; span < SPANS; span++)
        if (lanes >> (lane_id() / 4 * 4 + span) & 1)
#pragma unroll
            for (int i = span * SPAN_SUMS + 2 * row; i < (span + 1) * SPAN_SUMS; i += 4)
                *(global float2 *)(products + COL_OF(i)) = rounded((float2)(sums[i], sums[i + 1]), out_dtype);
}

INLINE void sum_tile(struct ring *ring, int consumer, uint steps, float sums[SUMS])
{
    uint previous = 0;
#pragma unroll 1
    for (uint step = 0; step < steps; step++, advance(ring))
        previous = multiply_stage(ring, consumer, step, previous, sums);
    await_products(sums);
    release_stage(previous);
}

// out_row is a whole number of spans. For the first tile, whose first_col is zero, no thresholds exist yet.
WGMMA_KERNEL sift_tiles(GEMM_PARAMS, global uint *maps, int out_dtype, long first_col, global float *all_maxima,
                        global const entry_t *thresholds, int metric, global const float *row_terms, int has_row_terms,
                        global const query_terms_t *query_terms, int has_query_terms)
{
    local uint drafts[MAPS][MAP_WORDS] __attribute__((aligned(128)));
    local float staged_terms[4 * CONSUMERS][TILE_N] __attribute__((aligned(8)));
    const struct extents size = {.batch = 1, .m = m, .n = n, .k = k, .splits = 1, .k_per_split = k};
    const int warp = warp_id();
    global uint *map = publish_maps(maps, drafts, warp, MATRIX_ARGS(a), MATRIX_ARGS(b), &size);
    struct ring ring = open_ring();
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

    if (warp < 4) {
        produce(ring, &size, map, warp, false, false);
        return;
    }
    take_registers();
    local float *terms = staged_terms[warp - 4];
    float sums[SUMS];
    for (uint index = get_group_id(0); index < count_tiles(&size); index += get_num_groups(0)) {
        struct tile tile = find_tile(&size, index);
        int cols = n - tile.col, first_row = tile.row + 16 * (warp - 4);

        // These loads arrive while the tile is being summed.
        struct query queries[2];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            int row = first_row + lane_id() / 4 + 8 * i;
            queries[i] =
                (struct query){row < m, has_query_terms && row < m ? query_terms[row] : (float4)(1, 1, 0, 0),
                               first_col && row < m ? thresholds[row] : NO_ENTRY, out + row * out_row + tile.col,
                               all_maxima + (long)row * count_steps(n, SPAN) + tile.col / SPAN};
        }
        float lane_terms[LANE_TERMS];
#pragma unroll
        for (int i = 0; i < LANE_TERMS; i++)
            lane_terms[i] =
                has_row_terms && 32 * i + lane_id() < cols ? row_terms[first_col + tile.col + 32 * i + lane_id()] : 0;

        sum_tile(&ring, warp / 4 - 1, count_steps(k, TILE_K), sums);
        if (first_row >= m)
            continue;
        if (cols < TILE_N || alpha != 1) {
            PTX(""); // stops if-conversion: nearly every tile skips this block
#pragma unroll
            for (int i = 0; i < SUMS; i++)
                sums[i] = COL_OF(i) < cols ? alpha * sums[i] : NAN;
        }

        float maxima[2][SPANS];
        if (has_row_terms) {
            sync_warp();
#pragma unroll
            for (int i = 0; i < LANE_TERMS; i++)
                terms[32 * i + lane_id()] = lane_terms[i];
            sync_warp();
            if (metric == METRIC_COSINE)
                find_maxima(sums, terms, true, METRIC_COSINE, queries, maxima);
            else
                find_maxima(sums, terms, true, METRIC_DOT, queries, maxima);
        } else {
            find_maxima(sums, terms, false, METRIC_DOT, queries, maxima);
        }
        uint upper = write_maximum(maxima[0], &queries[0], first_col + tile.col, cols, out_dtype, metric);
        uint lower = write_maximum(maxima[1], &queries[1], first_col + tile.col, cols, out_dtype, metric);
        if (upper)
            write_spans(sums, 0, upper, queries[0].products, out_dtype);
        if (lower)
            write_spans(sums, 1, lower, queries[1].products, out_dtype);
    }
}
