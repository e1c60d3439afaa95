// A gemm on NVIDIA's tensor cores through mma.sync, in i8 and every floating-point type. A work-group computes a TILE_M
// x TILE_N tile, and each warp WARP_M x WARP_N of it. Copies run ahead through STAGES buffers in local (shared) memory.
// TEAMS teams of warps divide each step's k (sliced-K). An f32 product takes PRODUCTS instructions.
// With HOPPER it is built for sm_90a, the only target on which the driver allows a ring of 48 KiB or more.
// A "line" is a row of a or a column of b. Each operand is contiguous along k (A_ALONG_K, B_ALONG_K; i8 always) or
// across its lines, and its other strides and its offset are multiples of 16 bytes.
#include "nvidia/mma_ptx.clh"

#define WARPS_N (TILE_N / WARP_N)
#define TEAM_ITEMS (32 * WARPS_N * TILE_M / WARP_M)
#define ITEMS (TEAM_ITEMS * TEAMS)
#define TEAM_K (TILE_K / TEAMS)
#define TEAM_MMAS (TEAM_K / MMA_K)

#if WARP_M % 16 || WARP_N * PARTS % 16 || TEAM_K % (2 * MMA_K) || STAGES < 2 || TURING && STAGES > 3
#error "a warp must own whole fragments, an even number along k; copies need two stages, and on Turing at most three"
#endif

#include "nvidia/mma_block.clh"
#include "nvidia/mma_operand.clh"
#if PRODUCTS > 1
#include "nvidia/mma_exact.clh"
#define MMA_PARAMS BLOCK_PARAMS, global int *status
#else
#define MMA_PARAMS BLOCK_PARAMS
#endif

#define HANDOVER_BYTES (HANDOVER_SUMS * 16 / RUN)
#define LOCAL_BYTES (RING_BYTES > HANDOVER_BYTES ? RING_BYTES : HANDOVER_BYTES)

// A serpentine order, so that each instruction reuses one operand of the last.
INLINE void accumulate(const struct factors *factors, REAL *sums)
{
    UNROLL
    for (int at = 0; at < FRAGMENTS_M * 2 * FRAGMENTS_N; at++) {
        int i = at / (2 * FRAGMENTS_N), j = at % (2 * FRAGMENTS_N) ^ i % 2 * (2 * FRAGMENTS_N - 1);
        mma(&factors->a[i], factors->b[j / 2].words[j % 2], sums + (i * 2 * FRAGMENTS_N + j) * 4);
    }
}

// A second barrier frees a stage as soon as it has been read. That pays where the ring is short or steps are long.
#define FREES_EARLY (STAGES == 2 || IS_DOUBLE)
#define STEPS_AHEAD (STAGES - 1 + FREES_EARLY)

// A warp's progress along k.
struct walk {
    struct operand a, b;
    uint ring, reading, spent;
    int k_left;
};

INLINE void end_step(struct walk *walk)
{
    walk->spent = walk->reading;
    walk->reading = walk->reading == RING_BYTES - STAGE_BYTES ? 0 : walk->reading + STAGE_BYTES;
    walk->k_left -= TILE_K;
}

// Refills the stage that was freed last.
INLINE void copy_ahead(struct walk *walk, bool is_whole)
{
    copy_step(&walk->a, &walk->b, walk->ring + (FREES_EARLY ? walk->reading : walk->spent), is_whole,
              walk->k_left - STEPS_AHEAD * TILE_K);
}

// Software pipelining: a step's last products come after the next barrier, and hide the first local reads' latency.
INLINE void take_step(struct walk *walk, bool is_whole, struct factors *factors, REAL *sums)
{
    AWAIT_COPIES(STEPS_AHEAD - 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL
    for (int i = 0; i < TEAM_MMAS; i++) {
        read_factors(&walk->a, &walk->b, walk->ring + walk->reading, i * MMA_K, &factors[i % 2]);
        if (i == (FREES_EARLY ? TEAM_MMAS - 1 : 0)) {
            if (FREES_EARLY)
                barrier(CLK_LOCAL_MEM_FENCE);
            copy_ahead(walk, is_whole);
        }
        accumulate(&factors[(i + 1) % 2], sums);
    }
    end_step(walk);
}

INLINE void fill_ring(struct walk *walk)
{
#pragma nounroll
    for (int i = 0; i < STEPS_AHEAD; i++)
        copy_step(&walk->a, &walk->b, walk->ring + (TURING ? 0 : i) * STAGE_BYTES, false, walk->k_left - i * TILE_K);
}

#if PRODUCTS > 1
#if FREES_EARLY
#error "an exact step has no second barrier"
#endif

// Takes exact steps (see mma_exact.clh) until some warp finds that the product is not one of the exact cases.
INLINE void take_exact_steps(struct walk *walk, REAL *sums)
{
    struct clues clues = {0};
#pragma nounroll
    while (walk->k_left > 0) {
        AWAIT_COPIES(STEPS_AHEAD - 1);
        if (barrier_any(rule_out_exact_cases(clues)))
            return;
        copy_ahead(walk, false);
        accumulate_exactly(&walk->a, &walk->b, walk->ring + walk->reading, &clues, sums);
        end_step(walk);
    }
}
#endif

INLINE void sum_over_k(struct walk *walk, REAL *sums)
{
    struct factors factors[2] = {0};
    // With no branch for the edges, the copies can be scheduled between the products.
    if (walk->a.lines_present == TILE_M && walk->b.lines_present == TILE_N) {
#pragma nounroll
        while (walk->k_left >= (STEPS_AHEAD + 1) * TILE_K)
            take_step(walk, true, factors, sums);
    }
#pragma nounroll
    while (walk->k_left > 0)
        take_step(walk, false, factors, sums);
    accumulate(&factors[1], sums);
}

INLINE bool are_finite(const REAL *sums, int count)
{
    REAL zero = 0;
    UNROLL
    for (int i = 0; i < count; i++)
        zero += sums[i] * 0;
    return zero == 0;
}

GROUP_KERNEL(ITEMS) mma_tiles(MMA_PARAMS)
{
#if HOPPER
    uint address;
    __asm__ volatile("/*90a .shared .align 128 .b8 ring[%1]; mov.u32 %0, ring; 90a*/"
                     : "=r"(address)
                     : "n"(LOCAL_BYTES));
    local run_t *memory = (local run_t *)(ulong)address;
#else
    local run_t memory[LOCAL_BYTES / 16] __attribute__((aligned(128)));
#endif
    struct tile tile = OWN_TILE(TILE_M, TILE_N);
    if (IS_SKIPPED(tile.batch))
        return;
#if PRODUCTS > 1
    // All of a group's warps sample the same values, so all take the same branch. The ring loads those meanwhile.
    int p = tile.k_begin + lane_id();
    float a_sample = lane_id() < tile.k_count ? first_real(A_DTYPE, a + AT(a, tile.batch, tile.row, p)) : 0;
    float b_sample = lane_id() < tile.k_count ? first_real(B_DTYPE, b + AT(b, tile.batch, p, tile.col)) : 0;
#endif
    uint team = TEAMS > 1 ? (uint)get_local_id(0) / TEAM_ITEMS : 0, member = (uint)get_local_id(0) % TEAM_ITEMS;
    int top = member / 32 / WARPS_N * WARP_M, left = member / 32 % WARPS_N * WARP_N;
    uint4 held[2][STAGE_BYTES / 16 / ITEMS];
    struct walk walk = {open_operand(true, a + AT(a, tile.batch, tile.row, tile.k_begin), a_row, a_col, tile.rows,
                                     (int2)(top, team * TEAM_K), held[0]),
                        open_operand(false, b + AT(b, tile.batch, tile.k_begin, tile.col), b_col, b_row, tile.cols,
                                     (int2)(left, team * TEAM_K), held[1]),
                        .ring = (uint)(ulong)memory, .spent = RING_BYTES - STAGE_BYTES, .k_left = tile.k_count};
    if (IS_COMPLEX)
        choose_parts(&walk.a, &walk.b, conj_a, conj_b);
    REAL sums[WARP_SUMS] = {0};
    fill_ring(&walk);
#if PRODUCTS > 1
    if (begins_as_exact_case(a_sample, b_sample))
        take_exact_steps(&walk, sums);
#endif
    sum_over_k(&walk, sums);
#if PRODUCTS > 1
    // Splitting an infinity leaves a NaN as its low term, so the job must run again on the IEEE path.
    if (!are_finite(sums, WARP_SUMS))
        *status = PLAN_STATUS_NEEDS_IEEE;
#endif

    run_t block[BLOCK_M][RUNS_N];
    arrange_block(sums, block);
    if (TEAMS > 1)
        add_teams(memory, team, member, block);
    if (team == 0 && top < tile.rows && HOLDS_TOTALS(tile, member, block)) {
        struct output output = OUTPUT_OF(tile);
        store_warp_block(&output, top, left, block);
    }
}
