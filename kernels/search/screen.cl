// Approximate scores on a CPU, from a product of vectors quantized to 16-bit integers. Every vector is scaled to the
// norm ROUNDED_LENGTH and rounded, so the 32-bit sums cannot overflow, and their error is proportional to the two
// norms. select.cl rescores the rows that could be among the best. See "Screening" in docs/search.md.
#include "cpu/simd.clh"
#include "search/rows.clh"

#define TILE_VECTORS (LANES / 4) // sized so that a tile fills the 16 registers of AVX2 or the 32 of AVX-512
#define PANEL_ROWS (TILE_VECTORS * LANES)

typedef LANES_OF(int) words_t; // a word packs two 16-bit elements, which were LANES apart in the vector
typedef vector_t loose_vector_t __attribute__((aligned(4)));

// Inline assembly needs the compiler to target the instruction set. Otherwise plain arithmetic gives the same sums.
#if VECTOR_BYTES == 64 ? defined(__AVX512BW__) : defined(__AVX2__)
#define HAS_ASSEMBLY 1
#else
#define HAS_ASSEMBLY 0
#endif

// Multiplies one broadcast word of a query by two vectors of row words, and accumulates. The "memory" clobber stops the
// compiler from hoisting later loads above the assembly, which would spill registers.
INLINE void add_products(words_t sums[2], words_t query, const words_t rows[2])
{
#if HAS_ASSEMBLY && HAS_VNNI
#pragma unroll
    for (int i = 0; i < 2; i++)
#if VECTOR_BYTES == 64
        __asm__ volatile("vpdpwssd %1, %2, %0" : "+v"(sums[i]) : "v"(query), "v"(rows[i]) : "memory");
#else
        __asm__ volatile("%{vex%} vpdpwssd %1, %2, %0" : "+x"(sums[i]) : "x"(query), "x"(rows[i]) : "memory");
#endif
#elif HAS_ASSEMBLY
    words_t products;
    __asm__ volatile("vpmaddwd %3, %4, %2\n\tvpmaddwd %3, %5, %3\n\tvpaddd %2, %0, %0\n\tvpaddd %3, %1, %1"
                     : "+v"(sums[0]), "+v"(sums[1]), "=&v"(products), "+v"(query)
                     : "v"(rows[0]), "v"(rows[1])
                     : "memory");
#else
#pragma unroll
    for (int i = 0; i < 2; i++)
        sums[i] += (query >> 16) * (rows[i] >> 16) + (query << 16 >> 16) * (rows[i] << 16 >> 16);
#endif
}

// A query or a row, and the centre to subtract from it: see find_centre().
struct vector {
    int dtype; // a constant
    global const void *data;
    long start, width;
    global const vector_t *centre;
};

OUT_OF_LINE vector_t read_last_lanes(int dtype, global const void *data, long start, long count)
{
    vector_t lanes = 0;
    for (int i = 0; i < min(count, (long)LANES); i++)
        lanes[i] = load_as(dtype, data, start + i);
    return lanes;
}

// Reads LANES elements. Unless is_whole, a compile-time constant, they may pass the end and are padded with zeros.
INLINE vector_t read_as_stored(struct vector from, long at, bool is_whole)
{
    if (!is_whole)
        return read_last_lanes(from.dtype, from.data, from.start + at, from.width - at);
#if LANES == 8
    return load_eight(from.dtype, from.data, from.start + at, false);
#else
    return (vector_t)(load_eight(from.dtype, from.data, from.start + at, false),
                      load_eight(from.dtype, from.data, from.start + at + 8, false));
#endif
}

INLINE vector_t read_lanes(struct vector from, long at, bool is_whole)
{
    return read_as_stored(from, at, is_whole) - from.centre[(ulong)at / LANES];
}

INLINE vector_t add_squares(vector_t sum, struct vector from, long at, bool is_whole)
{
#pragma OPENCL FP_CONTRACT ON
    vector_t low = read_lanes(from, at, is_whole), high = read_lanes(from, at + LANES, is_whole);
    return sum + low * low + high * high;
}

OUT_OF_LINE bool is_at_centre(int dtype, global const void *data, long start, long width, global const float *centre)
{
    for (long at = 0; at < width; at++)
        if (load_as(dtype, data, start + at) != centre[at])
            return false;
    return true;
}

// The quantization step of a vector with this squared norm. It is NaN if the norm is not finite, or so extreme that the
// product of two steps might not be a normal number. Such a vector is scored directly.
INLINE float step_of(struct vector from, float squares)
{
    if (__builtin_expect(squares >= 0x1p-90f && squares <= 0x1p120f, 1))
        return __builtin_sqrtf(squares) * (1.0f / ROUNDED_LENGTH);
    return is_at_centre(from.dtype, from.data, from.start, from.width, (global const float *)from.centre) ? 0 : NAN;
}

// Adding 1.5 * 2^23 leaves the nearest whole number in a float's low bits.
INLINE vector_t round_to_words(struct vector from, long at, float factor, bool is_whole)
{
#pragma OPENCL FP_CONTRACT ON
    words_t low = LANES_OF(as_int)(read_lanes(from, at, is_whole) * factor + 0x1.8p23f);
    words_t high = LANES_OF(as_int)(read_lanes(from, at + LANES, is_whole) * factor + 0x1.8p23f);
    return LANES_OF(as_float)((low & 0xFFFF) | high << 16);
}

INLINE int word_count(long width)
{
    return (width + 2 * LANES - 1) / (2 * LANES) * LANES;
}

INLINE long start_of(const struct rows *rows, long row)
{
    return rows->offset + row * rows->row_stride;
}

// Distances do not change under translation, so l2 measures from a centre among the rows, which keeps the norms and
// thus the errors small. It is the median of three rows, which one outlier cannot move. Other metrics get zeros.
GROUP_KERNEL void find_centre(ROWS_PARAMS, long row_count, int metric, global float *centre)
{
    const struct rows rows = ROWS_FROM_PARAMS;
    for (long at = 0; at < 2 * word_count(width); at++) {
        float three[3] = {0};
        for (int i = 0; i < 3 && metric == METRIC_L2 && at < width; i++)
            three[i] = load_as(ROWS_DTYPE, rows_data, start_of(&rows, row_count * (2 * i + 1) / 6) + at);
        float median = fmax(fmin(three[0], three[1]), fmin(fmax(three[0], three[1]), three[2]));
        centre[at] = isfinite(median) ? median : 0;
    }
}

// LANES queries or rows that are quantized together. Members past `count` repeat the last, so no load needs a guard.
struct bundle {
    struct vector first;
    long stride;
    int count;
};

INLINE struct vector member_of(struct bundle bundle, int i)
{
    bundle.first.start += min(i, bundle.count - 1) * bundle.stride;
    return bundle.first;
}

INLINE vector_t steps_of(struct bundle bundle)
{
    long width = bundle.first.width, whole = width / (2 * LANES) * (2 * LANES);
    vector_t sums[LANES] = {0};
    for (long at = 0; at < whole; at += 2 * LANES)
#pragma unroll
        for (int i = 0; i < LANES; i++)
            sums[i] = add_squares(sums[i], member_of(bundle, i), at, true);
    UNROLLED_FOR (i, whole < width ? LANES : 0, LANES)
        sums[i] = add_squares(sums[i], member_of(bundle, i), whole, false);
    vector_t squares = fold(sums, LANES), steps;
#pragma unroll
    for (int i = 0; i < LANES; i++)
        steps[i] = step_of(member_of(bundle, i), squares[i]);
    return steps;
}

// Quantizes LANES words of each member and transposes them, so that square[i] holds word i of every member.
INLINE void round_square(struct bundle bundle, const float *factors, long at, bool is_whole, vector_t square[LANES])
{
#pragma unroll
    for (int i = 0; i < LANES; i++)
        square[i] = round_to_words(member_of(bundle, i), at, factors[i], is_whole);
    transpose(square);
}

INLINE vector_t factors_for(vector_t steps)
{
    return steps > 0 ? 1 / steps : 0;
}

// Each work-group quantizes TILE_QUERIES queries, and interleaves their words for multiply_tile(). For dot and l2,
// screen_rows() adds the error margin to the scores itself, so it is removed from the query terms here.
GROUP_KERNEL WHOLE_VECTORS void round_queries(global const float *queries, int count, long width,
                                              global const vector_t *centre, int metric, float margin,
                                              global float *words, global float *steps, global query_terms_t *terms)
{
    int first = get_global_id(0) * TILE_QUERIES;
    const struct bundle tile = {{F32, queries, first * query_pitch(width), width, centre},
                                query_pitch(width),
                                min(count - first, TILE_QUERIES)};
    vector_t tile_steps = steps_of(tile), factors = factors_for(tile_steps), square[LANES];
    for (int i = 0; i < tile.count; i++) {
        float length = ROUNDED_LENGTH * (steps[first + i] = tile_steps[i]);
        if (metric == METRIC_DOT)
            terms[first + i].BIAS = 0;
        else if (metric == METRIC_L2)
            terms[first + i] = (query_terms_t)(1, 1, 0, L2_SLACK(margin, length * length));
    }
    words += (long)first * word_count(width);
    for (long at = 0; at < width; at += 2 * LANES) {
        round_square(tile, (const float *)&factors, at, false, square);
        for (int i = 0; i < LANES * TILE_QUERIES; i++)
            *words++ = square[i / TILE_QUERIES][i % TILE_QUERIES];
    }
}

// Quantizes up to LANES rows into the panel, where each row takes one SIMD lane. Returns their quantization steps.
OUT_OF_LINE vector_t pack_rows(const struct rows *rows, global const vector_t *centre, long first, long end,
                               local vector_t *panel)
{
    const struct bundle bundle = {{ROWS_DTYPE, rows->data, start_of(rows, first), rows->width, centre},
                                  rows->row_stride,
                                  min(end - first, (long)LANES)};
    vector_t steps = steps_of(bundle), factors = factors_for(steps), square[LANES];
    for (long at = 0; at < bundle.first.width; at += 2 * LANES, panel += LANES * TILE_VECTORS) {
        if (at + 2 * LANES <= bundle.first.width)
            round_square(bundle, (const float *)&factors, at, true, square);
        else
            round_square(bundle, (const float *)&factors, at, false, square);
#pragma unroll
        for (int i = 0; i < LANES; i++)
            panel[i * TILE_VECTORS] = square[i];
    }
    return steps;
}

#define UNROLL_WORDS 2

// The micro-kernel. Each iteration also prefetches from `ahead`, which walks through the next panel's rows.
INLINE void multiply_tile(words_t sums[TILE_QUERIES][TILE_VECTORS], global const int *queries,
                          local const words_t *panel, int words, global const char *ahead, long ahead_bytes)
{
#pragma nounroll
    for (; words > 0; words -= UNROLL_WORDS, ahead += ahead_bytes) {
        PREFETCH_L2(ahead);
#pragma unroll
        for (int word = 0; word < UNROLL_WORDS; word++, queries += TILE_QUERIES, panel += TILE_VECTORS) {
            words_t rows[TILE_VECTORS];
#pragma unroll
            for (int v = 0; v < TILE_VECTORS; v++)
                rows[v] = panel[v];
#pragma unroll
            for (int query = 0; query < TILE_QUERIES; query++) {
                words_t factor = queries[query];
#pragma unroll
                for (int v = 0; v < TILE_VECTORS; v += 2)
                    add_products(sums[query] + v, factor, rows + v);
            }
        }
    }
}

struct screening {
    struct rows rows;
    global const vector_t *centre;
    global const float *queries, *query_steps;
    global const int *query_words;
    int query_count, metric;
    float margin;
    global float *scores;
    long pitch;
};

// The slow path: for the last, partial panel, and for NaN scores (see step_of()), which are computed directly.
OUT_OF_LINE void write_one_by_one(const struct screening *s, int query, long first, int count, const vector_t *scores)
{
    for (int i = 0; i < count; i++) {
        float score = ((const float *)scores)[i];
        if (score != score)
            score = partial_score(s->metric, s->queries + query * query_pitch(s->rows.width), &s->rows, first + i);
        s->scores[query * s->pitch + first + i] = score;
    }
}

OUT_OF_LINE void screen_panel(const struct screening *s, long first, long end, local vector_t *panel)
{
    vector_t row_steps[TILE_VECTORS];
    bool is_plain = first + PANEL_ROWS <= end;
#pragma nounroll
    for (int v = 0; v < TILE_VECTORS; v++) {
        row_steps[v] = pack_rows(&s->rows, s->centre, min(first + v * LANES, end - 1), end, panel + v);
        is_plain &= !any(row_steps[v] != row_steps[v]);
    }

    int words = word_count(s->rows.width), iterations = words / UNROLL_WORDS;
    long element_bytes = ROWS_DTYPE == I8 ? 1 : ROWS_DTYPE == F32 ? 4 : 2;
    long all_iterations = (long)iterations * ((s->query_count + TILE_QUERIES - 1) / TILE_QUERIES);
    long ahead_bytes = min(PANEL_ROWS * s->rows.row_stride * element_bytes / all_iterations + 1, (long)LINE_BYTES);
    global const char *ahead =
        (global const char *)s->rows.data + start_of(&s->rows, first + PANEL_ROWS) * element_bytes;

    // Scores must be upper bounds. With norms q and r, a product is off by at most margin * q * r, which dot adds. l2
    // subtracts the larger margin * (q^2 + r^2) from the distance, q^2 + r^2 - 2 * product, and negates the result. For
    // cosine the margin is in the query terms.
    const float square = (float)ROUNDED_LENGTH * ROUNDED_LENGTH;
    int first_sum = s->metric == METRIC_DOT ? (int)(s->margin * square) + 1 : 0;
    float weight = s->metric == METRIC_L2 ? 2 : 1, of_squares = s->metric == METRIC_L2 ? (s->margin - 1) * square : 0;

    for (int tile = 0; tile < s->query_count; tile += TILE_QUERIES, ahead += iterations * ahead_bytes) {
        // Prefetch the scores' cache lines, or the stores below would miss one after another.
        UNROLLED_FOR (i, s->query_count - tile, TILE_QUERIES)
#pragma unroll
            for (int row = 0; row < PANEL_ROWS; row += LINE_BYTES / 4)
                PREFETCH_L2(s->scores + (tile + i) * s->pitch + first + row + LINE_BYTES / 4 - 1);
        words_t sums[TILE_QUERIES][TILE_VECTORS];
#pragma unroll
        for (int i = 0; i < TILE_QUERIES * TILE_VECTORS; i++)
            sums[i / TILE_VECTORS][i % TILE_VECTORS] = first_sum;
        multiply_tile(sums, s->query_words + (long)tile * words, (local const words_t *)panel, words, ahead,
                      ahead_bytes);
        UNROLLED_FOR (i, s->query_count - tile, TILE_QUERIES) {
            float step = s->query_steps[tile + i];
            vector_t scores[TILE_VECTORS];
#pragma unroll
            for (int v = 0; v < TILE_VECTORS; v++)
                scores[v] = CONVERT(sums[i][v], vector_t) * (row_steps[v] * (weight * step)) +
                            of_squares * (row_steps[v] * row_steps[v] + step * step);
            if (__builtin_expect(!is_plain || step != step, 0)) {
                write_one_by_one(s, tile + i, first, min(end - first, (long)PANEL_ROWS), scores);
                continue;
            }
#pragma unroll
            for (int v = 0; v < TILE_VECTORS; v++)
                ((global loose_vector_t *)(s->scores + (tile + i) * s->pitch + first))[v] = scores[v];
        }
    }
}

// Each work-group scores CPU_ITEM_ROWS rows against all the queries.
GROUP_KERNEL void screen_rows(long first, long end, ROWS_PARAMS, global const vector_t *centre,
                              global const float *queries, global const float *query_steps,
                              global const int *query_words, int query_count, int metric, float margin,
                              global float *scores, long pitch)
{
    local vector_t panel[PANEL_BYTES / VECTOR_BYTES];
    const struct screening screening = {ROWS_FROM_PARAMS, centre, queries, query_steps, query_words,
                                        query_count,      metric, margin,  scores,      pitch};
    long start = first + get_global_id(0) * CPU_ITEM_ROWS;
    // The local id is zero: see DEFINE_VECTOR_KERNEL.
    for (long row = start; row < min(start + CPU_ITEM_ROWS, end); row += PANEL_ROWS)
        screen_panel(&screening, row, end, panel + get_local_id(0));
}
