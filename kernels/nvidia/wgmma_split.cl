// f32 and c64 products on Hopper's matrix units, from operands that split_pack.cl has split into two f16 terms.
// Options: CONSUMERS and TILE_N size the tile.
#include "nvidia/split.clh"

#define B_SLABS (TILE_N / BLOCK_LINES)
#define STAGE_BYTES ((CONSUMERS + B_SLABS) * SLAB_BYTES)
#define PRODUCERS 1
#define WGMMA_TYPES "k16.f32.f16.f16"
#define WGMMA_FLAGS ", 1, 1, 0, 0"

#include "nvidia/reduce.clh"
#include "nvidia/wgmma_product.clh"

#include "nvidia/split_bound.clh"
#if IS_COMPLEX
// Writes a warp's share of a complex tile. Its 16 rows of sums are the real parts of eight rows of a, then their
// imaginary parts, and each column of b is two neighbours. So a lane has all four real products of an element.
// m and n count complex elements, and the tile real ones. The signs are -1 for an operand that is conjugated.
INLINE void write_complex(MATRIX_PARAMS(const out_t, c), MATRIX_PARAMS(out_t, out), sum_t alpha, sum_t beta,
                          const struct tile *tile, int warp, int m, int n, float2 signs, const float sums[SUMS])
{
    int row = tile->row / 2 + 8 * warp + lane_id() / 4, first_col = tile->col / 2 + lane_id() % 4;
    if (row >= m)
        return;
    // c may alias out, so all loads come first: the compiler could not move one past a store.
    sum_t values[SUMS / 4];
#pragma unroll
    for (int i = 0; i < SUMS / 4; i++) {
        const float *four = sums + 4 * i;
        sum_t sum = {four[0] - signs.x * signs.y * four[3], signs.y * four[1] + signs.x * four[2]};
        values[i] = blend(alpha, sum, beta, c, AT(c, tile->batch, row, min(first_col + 4 * i, n - 1)));
    }
    global out_t *to = out + AT(out, tile->batch, row, first_col);
#pragma unroll
    for (int i = 0; i < SUMS / 4; i++)
        if (first_col + 4 * i < n)
            to[4 * i] = values[i];
}
#else
#include "nvidia/wgmma_output.clh"
#endif

INLINE global const uchar *first_slab(const struct operand *operand, const struct tile *tile, uint line, int nth)
{
    return operand->blocks + (ulong)find_band(operand, tile->batch, line, nth) * STATS_BYTES +
           (ulong)((uint)tile->k_begin / BLOCK_K) * BLOCK_BYTES;
}

INLINE void copy_slab(const struct ring *ring, int slot, global const uchar *from)
{
    PTX(SM90A("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];")
        :
        : "r"(stage_address(ring) + slot * SLAB_BYTES), "l"((ulong)from), "n"(SLAB_BYTES), "r"(full_barrier(ring))
        : "memory");
}

INLINE void supply(struct ring ring, const struct extents *size, const struct operand *a, const struct operand *b)
{
    for (uint index = get_group_id(0); index < count_tiles(size); index += get_num_groups(0)) {
        struct tile tile = find_tile(size, index);
        global const uchar *slabs[CONSUMERS + B_SLABS];
#pragma unroll
        for (int i = 0; i < CONSUMERS; i++)
            slabs[i] = first_slab(a, &tile, tile.row, i);
#pragma unroll
        for (int i = 0; i < B_SLABS; i++)
            slabs[CONSUMERS + i] = first_slab(b, &tile, tile.col, i);
#pragma unroll 1
        for (uint steps = count_steps(tile.k_count, SLAB_K); steps; steps--, advance(&ring)) {
            claim_stage(&ring, STAGE_BYTES);
#pragma unroll
            for (int i = 0; i < CONSUMERS + B_SLABS; i++) {
                copy_slab(&ring, i, slabs[i]);
                slabs[i] += SLAB_BYTES;
            }
        }
    }
}

enum term { HIGH, LOW };

INLINE ulong term_at(const struct ring *ring, int slot, enum term term, int half_of_slab)
{
    return describe_operand(ring, slot * SLAB_BYTES, CELL_BYTES, EIGHT_LINES_BYTES, SWIZZLE_NONE) +
           (4 * term + 2 * half_of_slab) * CELL_BYTES / 16;
}

// The statistics of the blocks that one warp group multiplies together.
struct stats {
    struct block_stats a, b[B_SLABS];
};

// Leaves out `traits` and `picks`. The compiler would load them too, and wait for that so as to reuse their register.
INLINE struct block_stats read_floats(global const struct block_stats *from)
{
    struct block_stats stats;
    PTX("ld.global.v2.f32 {%0, %1}, [%3]; ld.global.f32 %2, [%3+8];"
        : "=f"(stats.scale), "=f"(stats.spread), "=f"(stats.weight)
        : "l"((ulong)from));
    return stats;
}

INLINE struct stats read_stats(const struct operand *a, const struct operand *b, const struct tile *tile, int consumer,
                               uint block)
{
    block += (uint)tile->k_begin / BLOCK_K;
    struct stats stats = {read_floats(a->stats + (find_band(a, tile->batch, tile->row, consumer) + block))};
#pragma unroll
    for (int i = 0; i < B_SLABS; i++)
        stats.b[i] = read_floats(b->stats + (find_band(b, tile->batch, tile->col, i) + block));
    return stats;
}

// False if a scale leaves f32's normal range.
INLINE bool find_scales(float scales[B_SLABS], struct stats stats, int k, float totals[TOTALS])
{
    bool is_sound = true;
    float error = 0;
#pragma unroll
    for (int i = 0; i < B_SLABS; i++) {
        scales[i] = stats.a.scale * stats.b[i].scale;
        is_sound &= is_normal_scale(scales[i]);
        error = fmax(error, estimate_error(stats.a, stats.b[i], k));
    }
    totals[ERROR_ESTIMATE] += error;
    return is_sound;
}

INLINE void add_scaled(float totals[SUMS], const float sums[SUMS], const float scales[B_SLABS], float factor)
{
#pragma unroll
    for (int i = 0; i < SUMS; i++)
        totals[i] = fma(sums[i], scales[i / (SUMS / B_SLABS)] * factor, totals[i]);
}

// Tensor cores truncate as they accumulate. So the high * high products are moved into the f32 totals after every slab,
// which overlaps with the mixed products. Those are small, and accumulate for the whole block.
INLINE void sum_block(struct ring *ring, int consumer, int steps, const float scales[B_SLABS], float highs[SUMS],
                      float mixed[SUMS], float totals[SUMS])
{
    const int a = consumer, b = CONSUMERS; // their slots in a stage
    uint previous = 0;
    int step = 0;
    await_stage(ring);
#pragma unroll 1
    do {
        begin_products();
#pragma unroll
        for (int i = 0; i < 2; i++)
            start_product(highs, term_at(ring, a, HIGH, i), term_at(ring, b, HIGH, i), i);
        end_products();
#pragma unroll
        for (int i = 0; i < 2; i++) {
            start_product(mixed, term_at(ring, a, HIGH, i), term_at(ring, b, LOW, i), step | i);
            start_product(mixed, term_at(ring, a, LOW, i), term_at(ring, b, HIGH, i), true);
        }
        end_products();
        uint spent = previous;
        previous = empty_barrier(ring);
        advance(ring);
        if (step + 1 < steps)
            await_stage(ring); // here, so that the next products need not wait for it
        await_earlier_sums(highs);
        if (step)
            release_stage(spent);
        add_scaled(totals, highs, scales, 1);
    } while (++step < steps);
    await_products(mixed);
    release_stage(previous);
    add_scaled(totals, mixed, scales, 1 / LOW_FACTOR);
}

INLINE bool sum_tile(struct ring *ring, int consumer, const struct tile *tile, const struct operand *a,
                     const struct operand *b, int k, float totals[TOTALS])
{
    // If these were uninitialized, ptxas would treat their registers as live throughout the epilogue.
    float highs[SUMS] = {0}, mixed[SUMS] = {0};
    bool is_sound = true;
    struct stats stats = read_stats(a, b, tile, consumer, 0);
#pragma unroll 1
    for (int block = 0, steps = count_steps(tile->k_count, SLAB_K); steps > 0; block++, steps -= BLOCK_SLABS) {
        float scales[B_SLABS];
        is_sound &= find_scales(scales, stats, k, totals);
        if (steps > BLOCK_SLABS)
            stats = read_stats(a, b, tile, consumer, block + 1); // a block ahead, to hide the wait
        sum_block(ring, consumer, min(steps, BLOCK_SLABS), scales, highs, mixed, totals);
        raise_floor(totals);
    }
    return is_sound;
}

// a and b are the blocks, and their batch strides are their numbers of matrices.
WGMMA_KERNEL multiply_split(GEMM_PARAMS, global int *status, int tile_count, int splits, int k_per_split, REDUCE_PARAMS)
{
#if !IS_COMPLEX
    local uint staging[4 * CONSUMERS][STAGING_WORDS] __attribute__((aligned(16)));
#endif
    local int first_status[1]; // other groups may change the status, and this one's items must agree on it
    const struct extents size = {
        batch_count, IS_COMPLEX ? 16 * count_steps(m, 8) : m, PARTS * n, k, PARTS * diagonal, tile_count, splits,
        k_per_split};
    const struct operand rows = find_operand(a, a_batch, size.m, k), cols = find_operand(b, b_batch, size.n, k);
    const int warp = warp_id();
    if (get_local_id(0) == 0)
        *first_status = *status;
    struct ring ring = open_ring();
    barrier(CLK_LOCAL_MEM_FENCE);
    if (*first_status)
        return;

    if (warp < 4) {
        give_registers();
        if (warp == 0 && is_elected())
            supply(ring, &size, &rows, &cols);
        return;
    }
    take_registers();
    const bool may_be_exact = begin_as_exact_case(*rows.stats, *cols.stats);
    for (uint index = get_group_id(0); index < count_tiles(&size); index += get_num_groups(0)) {
        struct tile tile = find_tile(&size, index);
#if !IS_COMPLEX
        struct patch patch = find_patch(&size, &tile, warp - 4, MATRIX_ARGS(c), MATRIX_ARGS(out));
        if (beta != 0)
            prefetch_c(&patch);
#endif
        float totals[TOTALS] = {0};
        if (!sum_tile(&ring, warp / 4 - 1, &tile, &rows, &cols, k, totals))
            *status = PLAN_STATUS_NEEDS_IEEE;
        uint share = tile.number * 4 * CONSUMERS + warp - 4;
        if (16 * (warp - 4) >= size.m - tile.row ||
            !reduce_splits(REDUCE_ARGS, share, tile.split, splits, totals, TOTALS))
            continue;
        bool is_right = is_within_bound(totals, k);
        if (may_be_exact) {
#pragma unroll
            for (int i = 0; i < B_SLABS; i++)
                is_right &=
                    !may_miss_exact_case(rows.stats + find_band(&rows, tile.batch, tile.row, warp / 4 - 1),
                                         cols.stats + find_band(&cols, tile.batch, tile.col, i), rows.along, totals);
        }
        if (!is_right)
            *status = PLAN_STATUS_NEEDS_IEEE;
#if IS_COMPLEX
        float2 signs = {conj_a ? -1 : 1, conj_b ? -1 : 1};
        write_complex(MATRIX_ARGS(c), MATRIX_ARGS(out), alpha, beta, &tile, warp - 4, m, n, signs, totals);
#else
        struct writer writer = open_writer(staging[warp - 4], MATRIX_ARGS(out), n);
        write_tile(&writer, &patch, totals, totals, alpha, beta);
        write_all_held(&writer, totals);
#endif
    }
}
