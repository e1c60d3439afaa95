// A search's kernels other than the gemm and the selection: the row and query terms of ranking.clh, and direct scoring.
// Kernels that take `first` and `end` process that range of rows, STRETCH rows to a team (or a work-item).
#include "search/rows.clh"

#if DTYPE == F64
#define LEAST_SAFE_SQUARE 0x1p-900
#else
#define LEAST_SAFE_SQUARE 0x1p-90f
#endif

#define STRETCH (IS_CPU ? CPU_ITEM_ROWS : 1)

INLINE long first_of_team(long first)
{
    return first + (long)(get_global_id(0) / TEAM_ITEMS) * STRETCH;
}

// The norm of a vector, given its sum of squares. If that overflowed or underflowed, it is summed again with scaling.
INLINE score_t length_from(score_t squares, int dtype, global const void *data, long start, long stride, long width)
{
    if (!(squares < LEAST_SAFE_SQUARE || squares > LARGEST))
        return sqrt(squares);
    score_t largest = 0, sum = 0;
    for (long i = 0; i < width; i++)
        largest = fmax(largest, fabs(load_as(dtype, data, start + i * stride)));
    if (largest == 0 || largest > LARGEST)
        return largest;
    for (long i = 0; i < width; i++) {
        score_t part = load_as(dtype, data, start + i * stride) / largest;
        sum = fma(part, part, sum);
    }
    return largest * sqrt(sum);
}

INLINE score_t inverse_of(score_t length)
{
    return length > 0 ? fmin(1 / length, LARGEST) : 0;
}

// Computes the row terms: 1 / norm for cosine, and otherwise -norm^2. Never NaN, which is reserved for masked rows.
GROUP_KERNEL void measure_rows(long first, long end, ROWS_PARAMS, global score_t *terms, int metric)
{
    local score_t parts[ITEMS];
    const struct rows rows = ROWS_FROM_PARAMS;
    for (long i = 0, row = first_of_team(first); i < STRETCH; i++, row++) {
        score_t squares = sum_over_team(row < end ? partial_sum(SQUARES, 0, &rows, row) : 0, parts);
        if (row >= end || rank_in_team() != 0)
            continue;
        if (metric == METRIC_COSINE)
            terms[row] =
                inverse_of(length_from(squares, ROWS_DTYPE, rows_data, rows_offset + row * rows_row, rows_col, width));
        else
            terms[row] = isnan(squares) ? 0 : -squares;
    }
}

// The sum, or the maximum, over the work-group. Every work-item must call it, and each gets the result.
INLINE score_t reduce_group(score_t value, bool adds, local score_t parts[ITEMS])
{
#if !IS_CPU
    for (int item = get_local_id(0), others = ITEMS / 2; others > 0; others /= 2) {
        if (item >= others && item < 2 * others)
            parts[item] = value;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < others)
            value = adds ? value + parts[item + others] : fmax(value, parts[item + others]);
    }
    if (get_local_id(0) == 0)
        parts[0] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    value = parts[0];
#endif
    return value;
}

// The largest norm of any row, from terms of -norm^2. It bounds the error of a screened dot product. One work-group.
GROUP_KERNEL void find_longest(global const score_t *terms, long count, global score_t *longest)
{
    local score_t parts[ITEMS];
    score_t most = 0;
    for (long row = get_local_id(0); row < count; row += ITEMS)
        most = fmax(most, -terms[row]);
    most = reduce_group(most, false, parts);
    if (get_local_id(0) == 0)
        *longest = sqrt(most);
}

// Sets the term of each masked row to NaN. `value_bits` omits a float's sign bit, so that -0 masks a row as +0 does.
GROUP_KERNEL void apply_mask(long first, long end, global const uchar *mask, long mask_offset, long mask_stride,
                             int size_bytes, ulong value_bits, global const score_t *terms, int has_terms,
                             global score_t *masked)
{
    long start = first + (long)get_global_id(0) * STRETCH;
    for (long row = start; row < min(start + STRETCH, end); row++) {
        long at = mask_offset + row * mask_stride;
        ulong bits = size_bytes == 1   ? mask[at]
                     : size_bytes == 2 ? ((global const ushort *)mask)[at]
                     : size_bytes == 4 ? ((global const uint *)mask)[at]
                                       : ((global const ulong *)mask)[at];
        score_t term = has_terms ? terms[row] : 0;
        masked[row] = bits & value_bits ? term : NAN;
    }
}

// Copies a tile of rows into f16 or f32, either of which holds them exactly, at the pitch of the queries.
GROUP_KERNEL void convert_rows(long first, long end, ROWS_PARAMS, global void *out, int out_dtype)
{
    const struct rows rows = ROWS_FROM_PARAMS;
    long start = first_of_team(first), whole = width_in_vectors(&rows);
    for (long row = start; row < min(start + STRETCH, end); row++) {
        long from = rows_offset + row * rows_row, to = row * query_pitch(width);
        for (long at = 8 * rank_in_team(); at < whole; at += 8 * TEAM_ITEMS) {
            score8_t values = load_eight(ROWS_DTYPE, rows_data, from + at, true);
#if ROWS_DTYPE == I8
            if (out_dtype == F16) {
                ushort8 bits;
                vstore_half8_rte(values, 0, (half *)&bits);
                ((global ushort8 *)out)[(to + at) / 8] = bits;
                continue;
            }
#endif
            ((global score8_t *)out)[(to + at) / 8] = values;
        }
        for (long at = whole + rank_in_team(); at < width; at += TEAM_ITEMS)
            store_as(out_dtype, out, to + at, load_as(ROWS_DTYPE, rows_data, from + at * rows_col));
    }
}

// The query terms, for a query that was multiplied by `factor` before the gemm. With a margin, they make each score an
// upper bound: the product is off by at most margin * |query| * |row|, which for l2 is at most margin * (|query|^2 +
// |row|^2) / 2.
INLINE query_terms_t find_query_terms(int metric, score_t length, score_t factor, bool has_length_one, score_t margin,
                                      score_t longest)
{
    score_t undo = factor == 0 ? 0 : 1 / factor;
    if (margin > 0 && (metric == METRIC_L2 ? length * length > LARGEST / 16 : isinf(length)))
        return (query_terms_t)(1, 1, INFINITY, INFINITY);
    if (metric == METRIC_COSINE)
        return (query_terms_t)(1, has_length_one ? 1 : inverse_of(length * factor), length > 0 ? margin : 0,
                               2 * margin);
    if (metric == METRIC_DOT)
        return (query_terms_t)(1, undo, margin > 0 ? margin * length * longest : 0, 2 * margin * length * longest);
    if (margin == 0)
        return (query_terms_t)(1, 1, 0, 0);
    score_t kept = 1 - margin, square = length * length;
    return (query_terms_t)(2 * undo / kept, kept, -kept * square, L2_SLACK(margin, square));
}

// One work-group for each query. It copies the query to `wide` in the scores' type, normalized for cosine, and to
// `narrow` in halves if narrow_dtype is set. A query that `rounds` is normalized first, to fit the halves' range.
GROUP_KERNEL void prepare_queries(global const void *queries, long offset, long row_stride, long col_stride, long width,
                                  int dtype, int metric, score_t margin, global const score_t *longest,
                                  global score_t *wide, global void *narrow, int narrow_dtype, int rounds,
                                  global query_terms_t *terms)
{
    local score_t parts[ITEMS];
    long query = get_group_id(0), start = offset + query * row_stride, to = query * query_pitch(width);
    score_t squares = 0;
    for (long at = get_local_id(0); at < width; at += ITEMS) {
        score_t element = load_as(dtype, queries, start + at * col_stride);
        squares = fma(element, element, squares);
    }
    score_t length = length_from(reduce_group(squares, true, parts), dtype, queries, start, col_stride, width);
    score_t wide_factor = metric == METRIC_COSINE ? inverse_of(length) : 1;
    score_t factor = !narrow_dtype ? wide_factor : rounds ? inverse_of(length) : 1;
    // Scaling by a power of two is exact, and keeps the products of very long or short vectors in range.
    if (narrow_dtype == BF16 && !rounds && metric == METRIC_COSINE && wide_factor > 0)
        factor = ldexp((score_t)1, ilogb(wide_factor));
    for (long at = get_local_id(0); at < width; at += ITEMS) {
        score_t element = load_as(dtype, queries, start + at * col_stride);
        wide[to + at] = element * wide_factor;
        if (narrow_dtype)
            store_as(narrow_dtype, narrow, to + at, rounds && isinf(length) ? 0 : element * factor);
    }
    if (get_local_id(0) == 0)
        terms[query] = find_query_terms(metric, length, factor, !narrow_dtype || rounds, margin,
                                        margin > 0 && metric == METRIC_DOT ? *longest : 0);
}

// Scores a few queries without a gemm. Each row is read once, in its stored type, and a masked row is not read.
GROUP_KERNEL void score_directly(long first, long end, ROWS_PARAMS, global const score_t *terms, long first_term,
                                 int is_masked, global const score_t *queries, int query_count, int metric,
                                 global score_t *scores, long pitch)
{
    local score_t parts[ITEMS];
    const struct rows rows = ROWS_FROM_PARAMS;
    for (long i = 0, row = first_of_team(first); i < STRETCH; i++, row++) {
        bool is_read = row < end && !(is_masked && isnan(terms[first_term + row]));
        for (int query = 0; query < query_count; query++) {
            score_t part = is_read ? partial_score(metric, queries + query * query_pitch(width), &rows, row) : 0;
            score_t score = sum_over_team(part, parts);
            if (row < end && rank_in_team() == 0)
                scores[query * pitch + row] = score;
        }
    }
}
