// Splits an f32 or c64 operand into two f16 terms, one block for each work-group, and flags values that do not fit.
#include "nvidia/half_pairs.clh"
#include "nvidia/split.clh"
#include "nvidia/warp.clh"

#define RUNS 4 // of eight values along k, for each item

// Biased exponents of a block's largest value. Below them its scale is subnormal; above, it may round to infinity.
#define EXPONENT_MIN 16
#define EXPONENT_MAX 253

// The line and the place along k of an item's run. Either way a warp reads and writes whole cache lines.
INLINE int2 find_run(bool is_across, int run)
{
    int warp = get_local_id(0) / 32, lane = get_local_id(0) % 32;
    return is_across ? (int2)(warp % 2 * 32 + lane, warp / 2 * 32 + run * 8)
                     : (int2)(warp * 8 + lane % 8, run * 32 + lane / 8 * 8);
}

// x's lines, as real ones. Strides are in floats.
struct real_lines {
    global const float *first;
    long line_stride, k_stride;
    uint last;
    uint bundle; // how many complex lines have their real parts together
};

INLINE global const float *line_start(const struct real_lines *lines, uint line)
{
    uint from = IS_COMPLEX ? line / (2 * lines->bundle) * lines->bundle + line % lines->bundle : line;
    return lines->first + min(from, lines->last) * lines->line_stride + (IS_COMPLEX ? line / lines->bundle % 2 : 0);
}

// `depth` is what the operand has of k from `p` on.
INLINE void load_runs(float runs[RUNS][8], const struct real_lines *lines, uint line, int p, int depth, bool is_across)
{
    global const float *corner = line_start(lines, line + find_run(is_across, 0).x) + p * lines->k_stride;
    bool is_aligned = lines->k_stride == 1 && ((size_t)lines->first / sizeof(float) | lines->line_stride) % 4 == 0;
    if (!is_across && is_aligned && min(depth, BLOCK_K) % 8 == 0) {
#pragma unroll
        for (int run = 0; run < RUNS; run++) {
            int at = find_run(false, run).y;
            global const float4 *from = (global const float4 *)(corner + at);
            vstore8(at < depth ? (float8)(from[0], from[1]) : 0, 0, runs[run]);
        }
        return;
    }
#pragma unroll
    for (int run = 0; run < RUNS; run++) {
        int at = find_run(is_across, run).y;
        global const float *from = corner + at * lines->k_stride;
#pragma unroll
        for (int i = 0; i < 8; i++, from += lines->k_stride)
            runs[run][i] = at + i < depth ? *from : 0;
    }
}

// The bits of the block's largest magnitude, and of its least one that is not zero. NaN counts as largest.
INLINE uint2 find_range(float runs[RUNS][8], local uint2 *warp_ranges)
{
    uint largest = 0, before_least = UINT_MAX;
#pragma unroll
    for (int i = 0; i < RUNS * 8; i++) {
        uint bits = as_uint(runs[i / 8][i % 8]) & INT_MAX;
        largest = max(largest, bits);
        before_least = min(before_least, bits - 1);
    }
    REDUCE_LANES("max.u32", largest);
    REDUCE_LANES("min.u32", before_least);
    if (get_local_id(0) % 32 == 0)
        warp_ranges[get_local_id(0) / 32] = (uint2)(largest, before_least);
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int warp = 0; warp < SPLIT_WARPS; warp++) {
        largest = max(largest, warp_ranges[warp].x);
        before_least = min(before_least, warp_ranges[warp].y);
    }
    return (uint2)(largest, before_least + 1);
}

// An upper bound on the sum of the block's scaled magnitudes, and the traits that can be seen in single values.
INLINE uint2 find_sum_and_traits(float runs[RUNS][8], float factor, local uint2 *warp_findings)
{
    float sum = 0;
    uint bits = 0;
    bool has_fractions = runs[0][0] != rint(runs[0][0]);
    if (!has_fractions) // rounding is slow, and one value usually settles it
#pragma unroll
        for (int i = 1; i < RUNS * 8; i++)
            has_fractions |= runs[i / 8][i % 8] != rint(runs[i / 8][i % 8]);
#pragma unroll
    for (int i = 0; i < RUNS * 8; i++) {
        float value = runs[i / 8][i % 8];
        sum = fma(fabs(value), factor, sum);
        bits |= as_uint(value);
    }
    // Of a value's 24 bits, the high term holds 11, and both hold 23.
    uint traits =
        (has_fractions ? HAS_FRACTIONS : 0) | (bits & 0x1FFF ? HAS_LOW_TERMS : 0) | (bits & 1 ? LOSES_BITS : 0);
    uint ceiling = (uint)sum + 1;
    REDUCE_LANES("add.u32", ceiling);
    REDUCE_LANES("or.b32", traits);
    if (lane_id() == 0)
        warp_findings[get_local_id(0) / 32] = (uint2)(ceiling, traits);
    barrier(CLK_LOCAL_MEM_FENCE);
    uint2 found = 0;
#pragma unroll
    for (int warp = 0; warp < SPLIT_WARPS; warp++)
        found = (uint2)(found.x + warp_findings[warp].x, found.y | warp_findings[warp].y);
    return found;
}

INLINE void store_run(global uchar *block, int2 at, const float run[8], float factor)
{
    uint high[4], low[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        float2 values = factor * (float2)(run[2 * i], run[2 * i + 1]);
        high[i] = round_to_f16_pair(values);
        low[i] = round_to_f16_pair((values - widen_f16_pair(high[i])) * LOW_FACTOR);
    }
    uint line = at.x, p = at.y;
    global uchar *cell = block + p / SLAB_K * SLAB_BYTES + line / 8 * EIGHT_LINES_BYTES + p % SLAB_K / 8 * CELL_BYTES;
    ((global uint4 *)cell)[line % 8] = (uint4)(high[0], high[1], high[2], high[3]);
    ((global uint4 *)(cell + 4 * CELL_BYTES))[line % 8] = (uint4)(low[0], low[1], low[2], low[3]);
}

// x has `lines` rows of k.
kernel __attribute__((reqd_work_group_size(32 * SPLIT_WARPS, 1, 1))) void
split_blocks(long first, long end, MATRIX_PARAMS(const in_t, x), global uchar *blocks, global int *status, int lines,
             int k, int bundle)
{
    local uint2 warp_ranges[SPLIT_WARPS], warp_findings[SPLIT_WARPS];
    uint along = ((uint)k + BLOCK_K - 1) / BLOCK_K, across = ((uint)lines * PARTS + BLOCK_LINES - 1) / BLOCK_LINES;
    bool is_across = abs(x_row) < abs(x_col);
    uint group = (uint)first + (uint)get_group_id(0), batch = group / (along * across),
         within = group % (along * across);
    uint down = is_across ? within % across : within / along, deep = is_across ? within / across : within % along;
    int line = down * BLOCK_LINES, p = deep * BLOCK_K;

    float runs[RUNS][8];
    struct real_lines reals = {(global const float *)(x + AT(x, batch, 0, 0)), PARTS * x_row, PARTS * x_col, lines - 1,
                               bundle};
    load_runs(runs, &reals, line, p, k - p, is_across);
    uint2 range = find_range(runs, warp_ranges);

    // The largest value lands just under 65504, the largest f16. Adding to its bits allows for rounding up.
    uint exponent = range.x ? (range.x + 0x2000) >> 23 : 127 + 15;
    float scale = as_float((exponent - 15) << 23), factor = as_float((254 + 15 - exponent) << 23);
    global uchar *band = blocks + (batch * across + down) * BAND_BYTES(along);
#pragma unroll
    for (int run = 0; run < RUNS; run++)
        if (p + find_run(is_across, run).y / SLAB_K * SLAB_K < (uint)k)
            store_run(band + (ulong)deep * BLOCK_BYTES, find_run(is_across, run), runs[run], factor);

    uint2 found = find_sum_and_traits(runs, factor, warp_findings);
    if (get_local_id(0) == 0) {
        // A power of two no less than 2^-14 over the least scaled value, from exponents alone so that none is lost.
        int shortfall = range.x ? (int)exponent - (int)(range.y >> 23) - 29 : -1;
        float spread = as_float((127 + clamp(shortfall, 0, 60)) << 23);
        float weight = fmin((float)found.x, BLOCK_K * 0x1p16f);
        // Low terms become subnormal a little before high ones do.
        uint traits = found.y | (shortfall >= 0 ? LOSES_BITS : 0);
        bool has_only_units = range.x == range.y && (range.x == 0 || range.x == as_uint(1.0f));
        uint picks = has_only_units ? found.x >> 15 : TOO_MANY_PICKS; // 1 is scaled to 2^15
        ((global struct block_stats *)(band + (ulong)along * BLOCK_BYTES))[deep] =
            (struct block_stats){scale, spread, weight, traits, picks};
        if (exponent < EXPONENT_MIN || exponent > EXPONENT_MAX)
            *status = PLAN_STATUS_NEEDS_IEEE;
    }
}
