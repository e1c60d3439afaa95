// f32 products through mma.sync, from operands that split_pack.cl has split into two f16 terms. Each warp multiplies
// a block of a by half a block of b. A step is half a slab, so that three fit the 48 KiB that a group may have.
#define TILE_M 128
#define TILE_N 64
#define WARP_M 64
#define WARP_N 32
#define TEAMS 1
#define TEAM_ITEMS 128
#define STAGES 3
#define HOPPER 0
#define PRODUCTS 1
#include "nvidia/mma_block.clh"

#define SUMS WARP_SUMS
#include "nvidia/split_bound.clh"

// A stage has a panel for each of a's two blocks and b's one: for every eight lines, two high cells and two low ones.
#define STEP_K (SLAB_K / 2)
#define BLOCK_STEPS (BLOCK_K / STEP_K)
#define PANELS 3
#define PANEL_BYTES (SLAB_BYTES / 2)
#define STAGE_BYTES (PANELS * PANEL_BYTES)
#define PANEL_EIGHT_BYTES (4 * CELL_BYTES)

struct feed {
    global const uchar *cursors[PANELS]; // this item's first chunk of each panel, at the first step
    uint ring;
    int steps;
    uint4 held[2 * PANELS]; // for copy_async()
};

// Past the end it copies the last step again, though nothing reads it, which keeps a branch out of the main loop.
INLINE void copy_step(struct feed *feed, int step, uint stage)
{
    uint from = min(step, feed->steps - 1), to = feed->ring + stage + get_local_id(0) * 16;
    ulong offset = (ulong)(from / 2) * SLAB_BYTES + from % 2 * 2 * CELL_BYTES;
    UNROLL
    for (int i = 0; i < 2 * PANELS; i++)
        copy_async(to + i * PANEL_BYTES / 2, feed->cursors[i / 2] + offset + i % 2 * SLAB_BYTES / 2, 16,
                   feed->held + i);
    COMMIT_COPIES();
}

// Sixteen lines of one term. `is_a` decides the order of the four cells, as the instruction wants them.
INLINE uint lane_offset(bool is_a)
{
    uint lane = lane_id(), eight = is_a ? lane / 8 % 2 : lane / 16, k_half = is_a ? lane / 16 : lane / 8 % 2;
    return eight * PANEL_EIGHT_BYTES + k_half * CELL_BYTES + lane % 8 * 16;
}

INLINE void read_terms(uint address, int fragment, uint high[4], uint low[4])
{
    address += 2 * fragment * PANEL_EIGHT_BYTES;
    vstore4(load_matrices(address, false), 0, high);
    vstore4(load_matrices(address + 2 * CELL_BYTES, false), 0, low);
}

// Tensor cores truncate as they accumulate. So each high * high product is added to the totals in ordinary f32, and
// only the mixed products, which are small, accumulate in the tensor cores for a whole block.
INLINE void multiply_step(uint a, uint b, float scale, float mixed[SUMS], float totals[SUMS])
{
    uint b_high[4 * FRAGMENTS_N], b_low[4 * FRAGMENTS_N];
    UNROLL
    for (int j = 0; j < FRAGMENTS_N; j++)
        read_terms(b, j, b_high + 4 * j, b_low + 4 * j);
    UNROLL
    for (int i = 0; i < FRAGMENTS_M; i++) {
        uint a_high[4], a_low[4];
        read_terms(a, i, a_high, a_low);
        if (TURING)
            sync_warp(); // or ptxas reads every fragment first, and spills registers
        UNROLL
        for (int j = 0; j < 2 * FRAGMENTS_N; j++) {
            int first = (i * 2 * FRAGMENTS_N + j) * 4;
            float highs[4] = {0};
            MMA_F16(highs, a_high, (b_high + 2 * j));
            MMA_F16((mixed + first), a_high, (b_low + 2 * j));
            MMA_F16((mixed + first), a_low, (b_high + 2 * j));
            UNROLL
            for (int at = 0; at < 4; at++)
                totals[first + at] = fma(highs[at], scale, totals[first + at]);
        }
    }
}

// False if a scale leaves f32's normal range. `a` and `b` are where this lane reads the first stage.
INLINE bool sum_over_k(struct feed *feed, uint a, uint b, global const struct block_stats *a_stats,
                       global const struct block_stats *b_stats, int k, float totals[TOTALS])
{
#pragma nounroll
    for (int step = 0; step < STAGES - 1; step++)
        copy_step(feed, step, (TURING ? 0 : step) * STAGE_BYTES);
    bool is_sound = true;
    uint reading = 0, spent = RING_BYTES - STAGE_BYTES;
#pragma nounroll
    for (int step = 0; step < feed->steps; a_stats++, b_stats++) {
        float scale = a_stats->scale * b_stats->scale, mixed[SUMS] = {0};
#pragma nounroll
        for (int end = min(step + BLOCK_STEPS, feed->steps); step < end; step++) {
            AWAIT_COPIES(STAGES - 2);
            barrier(CLK_LOCAL_MEM_FENCE);
            copy_step(feed, step + STAGES - 1, spent);
            multiply_step(a + reading, b + reading, scale, mixed, totals);
            spent = reading;
            reading = reading == RING_BYTES - STAGE_BYTES ? 0 : reading + STAGE_BYTES;
        }
        UNROLL
        for (int i = 0; i < SUMS; i++)
            totals[i] = fma(mixed[i], scale * (1 / LOW_FACTOR), totals[i]);
        is_sound &= is_normal_scale(scale);
        totals[ERROR_ESTIMATE] += estimate_error(*a_stats, *b_stats, k);
        raise_floor(totals);
    }
    AWAIT_COPIES(0);
    return is_sound;
}

// a and b are split_pack.cl's blocks, and their batch strides are their numbers of matrices. There is no split-K.
GROUP_KERNEL(TEAM_ITEMS) multiply_split(TILING_PARAMS, global int *status)
{
    local uint4 ring[RING_BYTES / 16] __attribute__((aligned(128)));
    struct tile tile = OWN_TILE(TILE_M, TILE_N);
    struct operand rows = find_operand(a, a_batch, m, k);
    struct operand cols = find_operand(b, b_batch, n, k);
    uint item = get_local_id(0), down = item / 64, left = item / 32 % 2 * WARP_N, cell = item / 8 % 4;
    uint bands[PANELS] = {find_band(&rows, tile.batch, tile.row, 0), find_band(&rows, tile.batch, tile.row, 1),
                          find_band(&cols, tile.batch, tile.col, 0)};
    struct feed feed = {.ring = (uint)(ulong)ring, .steps = (k - 1) / STEP_K + 1};
    UNROLL
    for (int i = 0; i < PANELS; i++)
        feed.cursors[i] = (i < 2 ? rows.blocks : cols.blocks) + (ulong)bands[i] * STATS_BYTES +
                          item / 32 * EIGHT_LINES_BYTES + (cell / 2 * 4 + cell % 2) * CELL_BYTES + item % 8 * 16;

    float totals[TOTALS] = {0};
    uint a_place = feed.ring + down * PANEL_BYTES + lane_offset(true);
    uint b_place = feed.ring + 2 * PANEL_BYTES + left / 8 * PANEL_EIGHT_BYTES + lane_offset(false);
    global const struct block_stats *a_stats = rows.stats + (down ? bands[1] : bands[0]),
                                    *b_stats = cols.stats + bands[2];
    bool may_be_exact = begin_as_exact_case(*a_stats, *b_stats);
    if (!sum_over_k(&feed, a_place, b_place, a_stats, b_stats, k, totals) || !is_within_bound(totals, k))
        *status = PLAN_STATUS_NEEDS_IEEE;
    if (may_be_exact && may_miss_exact_case(a_stats, b_stats, rows.along, totals))
        *status = PLAN_STATUS_NEEDS_IEEE;

    run_t block[BLOCK_M][RUNS_N];
    arrange_block(totals, block);
    struct output output = OUTPUT_OF(tile);
    store_warp_block(&output, down * WARP_M, left, block);
}
