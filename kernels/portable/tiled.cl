// The portable GPU gemm. A work-group computes a TILE_M x TILE_N tile, TILE_K values of k at a step, double-buffered in
// local memory. Each work-item keeps BLOCK_M x BLOCK_N sums in registers. With TEAMS above one, that many teams of
// work-items divide each step's k (sliced-K), which gives a small tile enough work-items to hide latency.
// A "line" is a row of a or a column of b. A_ALONG_K and B_ALONG_K say whether an operand's runs lie along k or across
// its lines. With ALIGNED, every run is complete and is one vector load.
#include "portable/tile.clh"

#define ITEMS_M (TILE_M / BLOCK_M)
#define ITEMS_N (TILE_N / BLOCK_N)
#define TEAM_ITEMS (ITEMS_M * ITEMS_N)
#define ITEMS (TEAM_ITEMS * TEAMS)
#define TEAM_K (TILE_K / TEAMS)
#define RUNS_M (BLOCK_M / RUN)
#define RUNS_N (BLOCK_N / RUN)

#if BLOCK_M % RUN || BLOCK_N % RUN || TEAM_K % RUN || TEAM_K % 2 || ITEMS_M % 2
#error "blocks and steps must be whole runs, and steps and rows of items must pair up"
#endif

// Local memory holds k-major panels. When an operand is read along k, adjacent work-items write the same line of
// different rows. Padding after every RUN rows avoids those bank conflicts: ADJACENT_RUNS gaps span all 128 bytes.
#define ADJACENT_RUNS (TILE_K / RUN < 4 ? TILE_K / RUN : 4)
#define GAP (8 * RUN / ADJACENT_RUNS)
#define PANEL_ROW(lines, p) ((p) * (lines) + (p) / RUN * GAP)
#define A_PANEL PANEL_ROW(TILE_M, TILE_K)
#define STAGE (A_PANEL + PANEL_ROW(TILE_N, TILE_K))
#define LOCAL_SUMS (2 * STAGE > HANDOVER_SUMS ? 2 * STAGE : HANDOVER_SUMS)

#define PANEL_RUNS(lines) ((lines)*TILE_K / RUN)
#define FETCHES(lines) ((PANEL_RUNS(lines) + ITEMS - 1) / ITEMS)

#if IS_HALF
typedef uint2 in_bits_t;
#elif DTYPE == I8
typedef uint in_bits_t;
#else
typedef uint4 in_bits_t;
#endif

typedef union {
    in_bits_t bits;
    in_t at[RUN];
} in_run_t;

struct operand {
    global const in_t *corner; // the tile's first line, at the first k of its part
    long line_stride, k_stride;
    int lines, lines_present;
    bool along_k, conjugate;
};

// The line and the k at which this item's run number `fetch` begins.
INLINE int2 run_start(const struct operand *operand, int fetch)
{
    uint item = get_local_id(0), lines = operand->lines;
    uint width = operand->along_k ? ADJACENT_RUNS * lines : lines / RUN;
    // Written so that the compiler sees constant distances between an item's runs.
    uint across = item % width + fetch * ITEMS % width, down = item / width + fetch * ITEMS / width;
    return operand->along_k ? (int2)(across / ADJACENT_RUNS, (down * ADJACENT_RUNS + item % ADJACENT_RUNS) * RUN)
                            : (int2)(across * RUN, down);
}

INLINE bool has_run(const struct operand *operand, int fetch)
{
    return PANEL_RUNS(operand->lines) % ITEMS == 0 || get_local_id(0) + fetch * ITEMS < PANEL_RUNS(operand->lines);
}

// Lines past the edge repeat the last one: their sums are never stored.
INLINE void aim_cursors(const struct operand *operand, global const in_t **cursors)
{
    int last_line = operand->lines_present - (ALIGNED && !operand->along_k ? RUN : 1);
    UNROLL
    for (int i = 0; i < FETCHES(operand->lines); i++) {
        int2 start = run_start(operand, i);
        cursors[i] = operand->corner + min(start.x, last_line) * operand->line_stride + start.y * operand->k_stride;
    }
}

// Elements at or past k_count read as zero.
INLINE in_run_t fetch_run(const struct operand *operand, global const in_t *from, int2 start, int k_count)
{
    in_run_t run = {0};
#if ALIGNED
    if (k_count == TILE_K || start.y < k_count)
        run.bits = *(global const in_bits_t *)from;
#else
    int lines_after = max(operand->lines_present - 1 - start.x, 0);
    UNROLL
    for (int i = 0; i < RUN; i++) {
        if (k_count == TILE_K || start.y + (operand->along_k ? i : 0) < k_count)
            run.at[i] = from[operand->along_k ? i * operand->k_stride : min(i, lines_after) * operand->line_stride];
    }
#endif
    return run;
}

INLINE void fetch_last_panel(const struct operand *operand, global const in_t **cursors, int k_last, int k_count,
                             in_run_t *runs)
{
    UNROLL
    for (int i = 0; i < FETCHES(operand->lines); i++) {
        if (has_run(operand, i))
            runs[i] = fetch_run(operand, cursors[i] + k_last * operand->k_stride, run_start(operand, i), k_count);
    }
}

INLINE void fetch_next_panel(const struct operand *operand, global const in_t **cursors, in_run_t *runs)
{
    UNROLL
    for (int i = 0; i < FETCHES(operand->lines); i++) {
        if (has_run(operand, i))
            runs[i] = fetch_run(operand, cursors[i], run_start(operand, i), TILE_K);
        cursors[i] += TILE_K * (ALIGNED && operand->along_k ? 1 : operand->k_stride);
    }
}

INLINE void stash_panel(const struct operand *operand, const in_run_t *runs, local sum_t *panel)
{
    UNROLL
    for (int i = 0; i < FETCHES(operand->lines); i++) {
        if (!has_run(operand, i))
            continue;
        uint2 start = as_uint2(run_start(operand, i));
        local sum_t *to = panel + PANEL_ROW(operand->lines, start.y) + start.x;
        run_t run;
        UNROLL
        for (int j = 0; j < RUN; j++) {
            run.at[j] = conjugate_if(operand->conjugate, widen(runs[i].at[j]));
            if (operand->along_k)
                to[j * operand->lines] = run.at[j];
        }
        if (!operand->along_k)
            *(local run_t *)to = run;
    }
}

// An item's rows and columns come in runs, spread over the tile so that neighbouring items read neighbouring runs.
#define ROW_OF(y, i) ((i) / RUN * RUN * ITEMS_M + (y)*RUN + (i) % RUN)
#define COL_OF(x, j) ((j)*RUN * ITEMS_N + (x)*RUN)

#include "portable/block.clh"

// What an item multiplies for one value of k.
struct factors {
    run_t a[RUNS_M], b[RUNS_N];
};

INLINE void read_factors(local const sum_t *a_panel, local const sum_t *b_panel, int p, struct factors *factors)
{
    UNROLL
    for (int i = 0; i < RUNS_M; i++)
        factors->a[i] = *(local const run_t *)(a_panel + PANEL_ROW(TILE_M, p) + ROW_OF(0, i * RUN));
    UNROLL
    for (int j = 0; j < RUNS_N; j++)
        factors->b[j] = *(local const run_t *)(b_panel + PANEL_ROW(TILE_N, p) + COL_OF(0, j));
}

// A serpentine order: each multiply-add reuses one operand of the last, which saves a register read.
INLINE void accumulate(const struct factors *factors, run_t sums[BLOCK_M][RUNS_N])
{
    UNROLL
    for (int j = 0; j < BLOCK_N; j++) {
        UNROLL
        for (int step = 0; step < BLOCK_M; step++) {
            int i = j % 2 ? BLOCK_M - 1 - step : step;
            sum_t *sum = &sums[i][j / RUN].at[j % RUN];
            *sum = multiply_add(factors->a[i / RUN].at[i % RUN], factors->b[j / RUN].at[j % RUN], *sum);
        }
    }
}

GROUP_KERNEL(ITEMS) tiled(BLOCK_PARAMS)
{
    local sum_t stages[LOCAL_SUMS] __attribute__((aligned(16)));
    struct tile tile = OWN_TILE(TILE_M, TILE_N);
    if (IS_SKIPPED(tile.batch))
        return;
    struct operand left = {
        a + AT(a, tile.batch, tile.row, tile.k_begin), a_row, a_col, TILE_M, tile.rows, A_ALONG_K, conj_a};
    struct operand right = {
        b + AT(b, tile.batch, tile.k_begin, tile.col), b_col, b_row, TILE_N, tile.cols, B_ALONG_K, conj_b};

    // Each four neighbouring items cover two rows by two columns, which halves the cycles of a 16-byte local read.
    uint team = TEAMS > 1 ? (uint)get_local_id(0) / TEAM_ITEMS : 0, member = (uint)get_local_id(0) % TEAM_ITEMS;
    uint x = member / 2 % ITEMS_N, y = member / (2 * ITEMS_N) * 2 + member % 2;
    local const sum_t *a_panel = stages + team * PANEL_ROW(TILE_M, TEAM_K) + ROW_OF(y, 0);
    local const sum_t *b_panel = stages + A_PANEL + team * PANEL_ROW(TILE_N, TEAM_K) + COL_OF(x, 0);

    // The last step of k, which may be short, goes first, so that the loop checks no bounds.
    global const in_t *a_cursors[FETCHES(TILE_M)], *b_cursors[FETCHES(TILE_N)];
    in_run_t a_runs[FETCHES(TILE_M)], b_runs[FETCHES(TILE_N)];
    int whole_steps = (tile.k_count - 1) / TILE_K, k_last = whole_steps * TILE_K;
    aim_cursors(&left, a_cursors);
    aim_cursors(&right, b_cursors);
    fetch_last_panel(&left, a_cursors, k_last, tile.k_count - k_last, a_runs);
    fetch_last_panel(&right, b_cursors, k_last, tile.k_count - k_last, b_runs);
    stash_panel(&left, a_runs, stages);
    stash_panel(&right, b_runs, stages + A_PANEL);
    if (whole_steps > 0) {
        fetch_next_panel(&left, a_cursors, a_runs);
        fetch_next_panel(&right, b_cursors, b_runs);
    }

    // Software pipelining: a step's last multiply-adds follow the next barrier, and hide the first local reads.
    run_t sums[BLOCK_M][RUNS_N] = {0};
    struct factors factors[2] = {0};
    int stage = 0;
    for (int steps_left = whole_steps; steps_left >= 0; steps_left--) {
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL
        for (int p = 0; p < TEAM_K; p += 2) {
            read_factors(a_panel + stage, b_panel + stage, p, &factors[0]);
            accumulate(&factors[1], sums);
            read_factors(a_panel + stage, b_panel + stage, p + 1, &factors[1]);
            accumulate(&factors[0], sums);
        }
        if (steps_left > 0) {
            stage = STAGE - stage;
            stash_panel(&left, a_runs, stages + stage);
            stash_panel(&right, b_runs, stages + stage + A_PANEL);
        }
        // These loads must come before the barrier, or the compiler would sink them to their first use.
        if (steps_left > 1) {
            fetch_next_panel(&left, a_cursors, a_runs);
            fetch_next_panel(&right, b_cursors, b_runs);
        }
    }
    accumulate(&factors[1], sums);

#if TEAMS > 1
    add_teams((local run_t *)stages, team, member, sums);
#endif
    if (team == 0 && HOLDS_TOTALS(tile, member, sums)) {
        struct output output = OUTPUT_OF(tile);
        store_block(&output, y, x, sums);
    }
}
