// Screens a search's rows on a CPU, by a product of 16-bit integers. Each vector is scaled to one length and rounded,
// so the sums cannot overflow, and their error is in proportion to the two lengths. docs/search.md has the method.
#include "cpu/simd.clh"
#include "search/rows.clh"

// As in plan/screening.c.
#define ROUNDED_LENGTH 32700.0f // leaves room for what rounding adds
#define STRETCH 256
#define TILE_QUERIES 6
#define TILE_VECTORS (LANES / 4) // with the sums, these fill the 16 registers of AVX2 or the 32 of AVX-512
#define PANEL_ROWS (TILE_VECTORS * LANES)

typedef LANES_OF(int) words_t; // each holds two elements, which were LANES apart
typedef vector_t loose_vector_t __attribute__((aligned(4)));

// Where the compiler cannot name the instructions, the sums are spelled out.
#if VECTOR_BYTES == 64 ? defined(__AVX512BW__) : defined(__AVX2__)
#define HAS_ASSEMBLY 1
#else
#define HAS_ASSEMBLY 0
#endif

// Adds the products of a query's word with two vectors of words. The assembly claims to touch memory, or the compiler
// would move later loads ahead of it and run out of registers.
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

// A query or a row, as seen from the centre.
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
        lanes[i] = load_one(dtype, data, start + i);
    return lanes;
}

// `is_whole` is a constant. Otherwise zeros follow the last element.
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
        if (load_one(dtype, data, start + at) != centre[at])
            return false;
    return true;
}

// What one step of the rounded vector stands for. NaN if its length is not finite, or so extreme that a product of two
// steps might not be a normal number.
INLINE float step_of(struct vector from, float squares)
{
    if (__builtin_expect(squares >= 0x1p-90f && squares <= 0x1p120f, 1))
        return __builtin_sqrtf(squares) * (1 / ROUNDED_LENGTH);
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

// Distances are the same from any centre, and one among the rows keeps the lengths, and so the errors, small. The
// median of three rows is not moved by one that is far out. Other metrics get zeros.
GROUP_KERNEL void find_centre(ROWS_PARAMS, long row_count, int metric, global float *centre)
{
    const struct rows rows = ROWS_FROM_PARAMS;
    for (long at = 0; at < 2 * word_count(width); at++) {
        float three[3] = {0};
        for (int i = 0; i < 3 && metric == METRIC_L2 && at < width; i++)
            three[i] = load_one(ROWS_DTYPE, rows_data, start_of(&rows, row_count * (2 * i + 1) / 6) + at);
        float median = fmax(fmin(three[0], three[1]), fmin(fmax(three[0], three[1]), three[2]));
        centre[at] = isfinite(median) ? median : 0;
    }
}

// LANES vectors that lie a stride apart. Any beyond the first `count` repeat the last of those.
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

// Each vector of the square gets one word of every member.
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

// A group for each tile of queries, whose words it interleaves. For dot and l2, screen_rows() allows for the margin
// itself, so this takes that out of their terms.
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

// Rounds up to LANES rows into one vector of each line of the panel, and returns their steps.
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

#define WORDS_A_TURN 2

// Meanwhile it asks for the rows of the next panel, `ahead_bytes` further at each turn.
INLINE void multiply_tile(words_t sums[TILE_QUERIES][TILE_VECTORS], global const int *queries,
                          local const words_t *panel, int words, global const char *ahead, long ahead_bytes)
{
#pragma nounroll
    for (; words > 0; words -= WORDS_A_TURN, ahead += ahead_bytes) {
        PREFETCH_L2(ahead);
#pragma unroll
        for (int word = 0; word < WORDS_A_TURN; word++, queries += TILE_QUERIES, panel += TILE_VECTORS) {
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

// For a panel that is not whole, or a vector without a step, whose scores are made directly.
OUT_OF_LINE void write_one_by_one(const struct screening *s, int query, long first, int count, const vector_t *scores)
{
    for (int i = 0; i < count; i++) {
        float score = ((const float *)scores)[i];
        if (score != score)
            score = compare_in_lane(s->metric, s->queries + query * query_pitch(s->rows.width), &s->rows, first + i);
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

    int words = word_count(s->rows.width), turns = words / WORDS_A_TURN;
    long element_bytes = ROWS_DTYPE == I8 ? 1 : ROWS_DTYPE == F32 ? 4 : 2;
    long all_turns = (long)turns * ((s->query_count + TILE_QUERIES - 1) / TILE_QUERIES);
    long ahead_bytes = min(PANEL_ROWS * s->rows.row_stride * element_bytes / all_turns + 1, (long)LINE_BYTES);
    global const char *ahead =
        (global const char *)s->rows.data + start_of(&s->rows, first + PANEL_ROWS) * element_bytes;

    // With lengths q and r, a product is off by at most margin * q * r. Dot adds that, and l2 more: margin * (q^2 +
    // r^2) is taken from the distance, q^2 + r^2 - 2 * product, which is negated. Cosine leaves it to the terms.
    const float square = ROUNDED_LENGTH * ROUNDED_LENGTH;
    int first_sum = s->metric == METRIC_DOT ? (int)(s->margin * square) + 1 : 0;
    float weight = s->metric == METRIC_L2 ? 2 : 1, of_squares = s->metric == METRIC_L2 ? (s->margin - 1) * square : 0;

    for (int tile = 0; tile < s->query_count; tile += TILE_QUERIES, ahead += turns * ahead_bytes) {
        // Stores that miss the cache would wait for each other.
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

// A group for each stretch of rows.
GROUP_KERNEL void screen_rows(long first, long end, ROWS_PARAMS, global const vector_t *centre,
                              global const float *queries, global const float *query_steps,
                              global const int *query_words, int query_count, int metric, float margin,
                              global float *scores, long pitch)
{
    local vector_t panel[PANEL_BYTES / VECTOR_BYTES];
    const struct screening screening = {ROWS_FROM_PARAMS, centre, queries, query_steps, query_words,
                                        query_count,      metric, margin,  scores,      pitch};
    long start = first + get_global_id(0) * STRETCH;
    // The local id is zero: see DEFINE_TASK_KERNEL.
    for (long row = start; row < min(start + STRETCH, end); row += PANEL_ROWS)
        screen_panel(&screening, row, end, panel + get_local_id(0));
}
