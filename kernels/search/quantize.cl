// Rounds rows and queries to 8 bits, and finds the terms that make their product an upper bound of the score.
//
// With c for the rows' centre, a row x (normalized, for cosine) is kept as y = x - c, and a query q as p = q - w c. For
// l2, w is 1 and the score is 2 p.y - |y|^2 - |p|^2. Otherwise w makes p shortest, and the score is p.y + w c.y + q.c.
// If p and y round to p' and y', then for any positive r, by Cauchy's inequality,
//     |p.y - p'.y'| <= |p'| |y - y'| + |p - p'| |y| <= sqrt(|p'|^2 + |p - p'|^2 / r^2) sqrt(|y - y'|^2 + r^2 |y|^2).
// The last factor is the row's error term. Little is lost if r is near the usual |y - y'| / |y|.
//
// PANEL_ROWS is 1 unless screen.cl reads the rows. If that sums in 16 bits, SHORT_SUMS is set.
#define TEAM_ITEMS (ITEMS < GPU_QUANTIZING_ITEMS ? ITEMS : GPU_QUANTIZING_ITEMS)
#include "search/rows.clh"

#define USUAL_ERROR 0x1p-7f // r
#define NORM_SAFETY 1.002f  // covers the rounding of the norms themselves
// Within these limits no term overflows, and underflow is covered. A longer vector is always scored directly.
#define LARGEST_SQUARE 0x1p60f
#define LEAST_STEP 0x1p-40f
#define LEAST_ERROR 0x1p-50f
#define CENTRE_SAMPLES 32

// The median of three means of sampled rows, which an outlier cannot move. Any centre gives right results, so it may
// stay as it is when rows change. A work-item takes a column.
kernel void find_centre(long first, long end, ROWS_PARAMS, long row_count, global const float *inverse_lengths,
                        int metric, global float *centre)
{
    long at = first + get_global_id(0);
    if (at >= end)
        return;
    float means[3] = {0};
    for (int i = 0; i < 3 * CENTRE_SAMPLES && at < width; i++) {
        long row = row_count * (2 * i + 1) / (6 * CENTRE_SAMPLES);
        float element = load_as(ROWS_DTYPE, rows_data, rows_offset + row * rows_row + at);
        element *= metric == METRIC_COSINE ? inverse_lengths[row] : 1;
        means[i % 3] += isfinite(element) ? element / CENTRE_SAMPLES : 0;
    }
    centre[at] = fmax(fmin(means[0], means[1]), fmin(fmax(means[0], means[1]), means[2]));
}

// Stands for factor * data - weight * centre, padded with zeros. A team shares it, or idles if it is absent.
struct vector {
    int dtype; // a constant
    global const void *data;
    long start, width, whole, pitch; // `whole` elements can be read eight at a time; `pitch` is zero if it is absent
    float factor, weight;
    global const float8 *centre;
};

#define FOR_TEAM(at, from, to) for (long at = (from) + 8 * rank_in_team(); at < (to); at += 8 * TEAM_ITEMS)

INLINE float8 eight_of(const struct vector *vector, long at)
{
    float8 values;
    if (at < vector->whole) {
        values = load_eight(vector->dtype, vector->data, vector->start + at, true);
    } else {
        float lanes[8];
#pragma unroll
        for (int i = 0; i < 8; i++)
            lanes[i] = at + i < vector->width ? load_as(vector->dtype, vector->data, vector->start + at + i) : 0;
        values = vload8(0, lanes);
    }
    return values * vector->factor - vector->weight * vector->centre[(ulong)at / 8];
}

// Gives each work-item its team's sums of a, b and c, and maximum of `most`. The whole work-group must call it.
INLINE float4 over_team(float8 a, float8 b, float8 c, float8 most, local float4 parts[ITEMS])
{
    float4 a4 = a.lo + a.hi, b4 = b.lo + b.hi, c4 = c.lo + c.hi, most4 = LARGER(most.lo, most.hi);
    float2 most2 = LARGER(most4.lo, most4.hi);
    float4 all = (float4)(a4.x + a4.y + a4.z + a4.w, b4.x + b4.y + b4.z + b4.w, c4.x + c4.y + c4.z + c4.w,
                          LARGER(most2.x, most2.y));
#if !IS_CPU
    barrier(CLK_LOCAL_MEM_FENCE);
    parts[get_local_id(0)] = all;
    barrier(CLK_LOCAL_MEM_FENCE);
    all = 0;
    for (int rank = 0; rank < TEAM_ITEMS; rank++) {
        float4 part = parts[get_local_id(0) - rank_in_team() + rank];
        all = (float4)(all.xyz + part.xyz, LARGER(all.w, part.w));
    }
#endif
    return all;
}

struct rounding {
    float step, square, along_centre, error_square, rounded_square;
};

// Writes the bytes as words that are `stride` apart, each byte with `flip` XORed in. A 16-bit sum of screen.cl takes
// half of a run: the first or the last two bytes of each word. It cannot overflow if the norms of a row's and a
// query's halves multiply to under 2^15, so `most_norm` limits them. Rounding adds up to sqrt(32) / 2 to that.
INLINE struct rounding quantize(const struct vector *vector, float most_value, float most_norm, global uint *words,
                                int stride, uint flip, local float4 parts[ITEMS])
{
    float8 squares = 0, along = 0, most = 0, errors = 0, kept = 0;
    float4 widest = 0;
    for (long run = 0, length = SHORT_SUMS ? RUN_BYTES : vector->pitch; run < vector->pitch; run += length) {
        float8 run_squares = 0;
        FOR_TEAM (at, run, run + length) {
            float8 values = eight_of(vector, at), square = values * values;
            run_squares += square;
            along += values * vector->centre[(ulong)at / 8];
            most = LARGER(square, most);
        }
        squares += run_squares;
        float4 halves = run_squares.lo + run_squares.hi;
        widest = LARGER(halves + halves.yxwz, widest);
    }
    float4 sizes = over_team(squares, along, 0, most, parts);
    float step = fmax(sqrt(sizes.w) / most_value, SHORT_SUMS ? sqrt(fmax(widest.x, widest.z)) / most_norm : 0);
    step = fmax(step, LEAST_STEP);
    float inverse = 1 / step;
    FOR_TEAM (at, 0, vector->pitch) {
        // Adding 1.5 * 2^23 leaves the nearest whole number in a float's low bits.
        float8 values = eight_of(vector, at), shifted = values * inverse + 0x1.8p23f,
               rounded = (shifted - 0x1.8p23f) * step;
        errors += (values - rounded) * (values - rounded);
        kept += rounded * rounded;
        uint2 pair = as_uint2(CONVERT(as_uint8(shifted), uchar8)) ^ flip;
        words[at / 4 * stride] = pair.x;
        words[(at / 4 + 1) * stride] = pair.y;
    }
    float4 after = over_team(errors, kept, 0, 0, parts);
    return (struct rounding){step, sizes.x, sizes.y, after.x, after.y};
}

// Each row's bytes and terms depend only on that row and the centre. `margin` bounds the relative error of a sum in
// f32. Panels interleave the words of their rows, and hold them as unsigned bytes.
GROUP_KERNEL void quantize_rows(long first, long end, ROWS_PARAMS, global const float *inverse_lengths, int metric,
                                float margin, global uchar *quantized)
{
    local float4 parts[ITEMS];
    const struct rows rows = ROWS_FROM_PARAMS;
    const long pitch = QUANTIZED_PITCH(width);
    for (long i = 0, row = first_of_team(first); i < STRETCH; i++, row++) {
        const struct vector vector = {ROWS_DTYPE,
                                      rows_data,
                                      rows_offset + row * rows_row,
                                      width,
                                      width_in_vectors(&rows),
                                      row < end ? pitch : 0,
                                      row < end && metric == METRIC_COSINE ? inverse_lengths[row] : 1,
                                      1,
                                      (global const float8 *)quantized};
        long lane = row % PANEL_ROWS;
        global uint *words =
            (global uint *)(quantized + CHUNK_OFFSET(row, width) + (row % CHUNK_ROWS - lane) * pitch) + lane;
        struct rounding found = quantize(&vector, 127, 253, words, PANEL_ROWS, PANEL_ROWS > 1 ? 0x80808080 : 0, parts);
        if (row >= end || rank_in_team() != 0)
            continue;
        global float *terms = (global float *)(quantized + TERMS_OFFSET(row, width));
        bool is_safe = found.square <= LARGEST_SQUARE;
        float error = NORM_SAFETY * sqrt(found.error_square + USUAL_ERROR * USUAL_ERROR * found.square) + LEAST_ERROR;
        float offset = metric == METRIC_L2 ? (4 * margin - 1) * found.square : found.along_centre;
        terms[TERM_STEP * CHUNK_ROWS] = is_safe ? found.step : 0;
        terms[TERM_ERROR * CHUNK_ROWS] = is_safe ? error : isnan(found.square) ? NAN : INFINITY;
        terms[TERM_OFFSET * CHUNK_ROWS] = is_safe && isfinite(offset) ? offset : 0;
    }
}

// The bound also covers the errors of the terms, and of the direct score that it is compared with.
GROUP_KERNEL void quantize_queries(long first, long end, global const float *queries, long width,
                                   global const float8 *centre, int metric, float margin, global uint *words,
                                   global query_terms_t *terms)
{
    local float4 parts[ITEMS];
    const long pitch = QUANTIZED_PITCH(width), query = first + get_global_id(0) / TEAM_ITEMS;
    struct vector vector = {F32, queries, query * query_pitch(width), width, width / 8 * 8, query < end ? pitch : 0, 1,
                            0,   centre};
    float8 squares = 0, along = 0, centre_squares = 0;
    FOR_TEAM (at, 0, vector.pitch) {
        float8 values = eight_of(&vector, at), middle = centre[at / 8];
        squares += values * values;
        along += values * middle;
        centre_squares += middle * middle;
    }
    float4 whole = over_team(squares, along, centre_squares, 0, parts);
    bool is_l2 = metric == METRIC_L2;
    vector.weight = is_l2 ? 1 : whole.z > 1 / LARGEST_SQUARE ? whole.y / whole.z : 0;
    // With short sums, two products of bytes must also fit in 16 bits.
    struct rounding found = quantize(&vector, SHORT_SUMS ? 64 : 127, 124, words + query * (pitch / 4), 1, 0, parts);
    if (query >= end || rank_in_team() != 0)
        return;
    float slack = is_l2 ? 0 : 2 * margin * (sqrt(whole.x) + LEAST_ERROR);
    float error = (sqrt(found.error_square) + slack + LEAST_ERROR) / USUAL_ERROR;
    float error_weight = NORM_SAFETY * sqrt(found.rounded_square + error * error) / found.step;
    if (!(whole.x <= LARGEST_SQUARE && whole.z <= LARGEST_SQUARE))
        terms[query] = (query_terms_t)(0, 1, INFINITY, 1);
    else if (is_l2)
        terms[query] =
            (query_terms_t)(0.5f / found.step, 2 * found.step, (4 * margin - 1) * found.square, error_weight);
    else
        terms[query] = (query_terms_t)(vector.weight / found.step, found.step,
                                       whole.y + slack * (sqrt(whole.z) + LEAST_ERROR), error_weight);
}
