#include "ops/selection/selection.h"

#include <inttypes.h>
#include <math.h>

#include "base/arith.h"
#include "search/constants.clh"

enum {
    ENTRY_BYTES = 16,         /* sizeof(entry_t) */
    GROUP_LOCAL_BYTES = 8192, /* the local memory that a work-group of 256 needs */
    BLOCK_QUERIES = 1024,     /* enough for a product to run at full speed */
    MAX_TOP_K = 1 << 30,      /* pools are counted in 32 bits */
    MAX_TILES = 100000,       /* bounds the plan's own memory */
    TILE_GROWTH = 8,
    /* A screen that gives up mostly does so in its first tile, so this is how little of its time is then lost. */
    SCREENED_TILE_GROWTH = 16,
    FEW_QUERIES = 8,                  /* on Hopper, a tile of its own for that would add a sixth to their time */
    SCREENED_COLS_PER_BEST = 4 * SPAN /* in a tile, so that the spans' maxima show which rows to rescore first */
};

static bool is_cpu(const struct device_caps *caps)
{
    return caps->type == DEVICE_TYPE_CPU;
}

/* A device with wide SIMD is a CPU whatever type it reports, and PoCL takes minutes to compile the GPU's barriers. */
int selection_group_items(const struct device_caps *caps)
{
    int items = is_cpu(caps) || caps->vector_floats >= 8 || caps->local_mem_bytes < GROUP_LOCAL_BYTES ? 1 : 256;
    while (items > min_i64(caps->max_work_group_size, caps->max_work_item_sizes[0]))
        items /= 2;
    return items < GPU_TEAM_ITEMS ? 1 : items;
}

/* A CPU's tile should fit its last-level cache, unless that makes too many. A GPU's must amortize its launches. */
static int64_t tile_bytes(const struct device_caps *caps, const struct selection *selection)
{
    int64_t most_bytes = min_i64(caps_usable_bytes(caps) / 8, caps->max_alloc_bytes / 2);
    if (!is_cpu(caps))
        return min_i64(min_i64(512 << 20, caps->global_mem_bytes / 32), most_bytes);
    int64_t cached_bytes = ((int64_t)4 << 20) * max_i64(2, caps->compute_units);
    return min_i64(max_i64(cached_bytes, saturating_mul(selection->queries, selection->length) / 1024),
                   min_i64(64 << 20, most_bytes));
}

static enum dtype tile_dtype(const struct selection *selection)
{
    return selection->is_sifted ? DTYPE_F32 : selection->best.dtype;
}

static bool is_screened(const struct selection *selection)
{
    return selection->survivor_share > 0;
}

/* Tiles begin at multiples of this. */
static int64_t grain_of(const struct selection *selection)
{
    return is_screened(selection) ? CHUNK_ROWS : SPAN;
}

static bool is_short(const struct device_caps *caps, const struct selection *selection)
{
    return selection->length <= SHORT_LINE && (selection->rescoring_ns == 0 || selection_group_items(caps) == 1);
}

/* A query's limit for all tiles so far. Ordinary data needs a few for each of top_k, and ever fewer in later tiles. The
   share is doubled after the first tile, since giving up then wastes more. */
static int64_t most_survivors(const struct selection *selection, int64_t tile_index, int64_t cols_done)
{
    double usual = 128 + 16 * (double)selection->top_k * fmin(1 + log(1 + (double)tile_index), 4);
    return (int64_t)fmin(usual + selection->survivor_share * (double)cols_done * (tile_index ? 2 : 1), 1 << 24);
}

/* Of keep_best, which mostly waits for memory. A group that has a compute unit to itself ends sooner if it is large,
   and groups that cannot all run at once if they are small. */
static int pool_group_items(const struct device_caps *caps, int64_t queries)
{
    int items = selection_group_items(caps);
    if (items == 256 && caps->nvidia_capability && queries <= caps->compute_units)
        return 2 * items;
    return items == 256 && queries > 4LL * caps->compute_units ? items / 2 : items;
}

static void choose_sizes(const struct device_caps *caps, struct selection *selection)
{
    int64_t top_k = selection->top_k, length = max_i64(selection->length, 1), room_bytes = tile_bytes(caps, selection);
    int items = pool_group_items(caps, selection->queries);
    /* Where spans are few, ranking a bucket for each item takes longer than it saves. */
    int64_t buckets = round_up(2 * top_k, items >= 256 && length <= 1 << 20 ? 64 : min_i64(items, 256));
    selection->bucket_count = length > 2 * top_k * SPAN ? buckets : 0;
    int64_t batch = (int64_t)BATCH_SPANS(items) * SPAN;
    selection->spare = is_screened(selection) ? most_survivors(selection, MAX_TILES, length) : top_k;
    selection->capacity = max_i64(top_k, min_i64(top_k + selection->spare + batch, length)) + selection->bucket_count;

    int64_t room = room_bytes / (int64_t)dtype_size(tile_dtype(selection));
    int64_t query_bytes = (selection->capacity + top_k + 2) * ENTRY_BYTES + selection->query_bytes;
    int64_t least_cols = is_screened(selection) ? SCREENED_COLS_PER_BEST * top_k : SPAN;
    int64_t most_queries = min_i64(max_i64(BLOCK_QUERIES, room / length), room / least_cols);
    most_queries = max_i64(1, min_i64(most_queries, (is_cpu(caps) ? 2 * room_bytes : room_bytes / 2) / query_bytes));
    /* A CPU's blocks are equal, since a small last one would still take the time to read every row. */
    int64_t block_count = divide_up(max_i64(selection->queries, 1), most_queries);
    selection->block_queries = min_i64(divide_up(selection->queries, is_cpu(caps) ? block_count : 1), most_queries);

    double cols = (double)min_i64(room / selection->block_queries, room_bytes / max_i64(selection->col_bytes, 1));
    /* In the worst case one work-group rescores a query's whole tile, and that launch must still fit in a slice. */
    if (selection->rescoring_ns > 0 && !is_screened(selection))
        cols = fmin(cols, 1e9 * PLAN_MAX_SLICE_S / selection->rescoring_ns);
    if (selection->most_tile_cols)
        cols = fmin(cols, (double)selection->most_tile_cols);
    int64_t grain = grain_of(selection);
    int64_t round_cols = selection->is_sifted
                             ? round_up(wgmma_sift_cols_per_round(selection->block_queries, caps), grain)
                             : grain * (selection->has_maxima ? caps->compute_units : 1);
    int64_t step_cols = cols >= (double)round_cols ? round_cols : grain;
    selection->tile_cols = cols >= (double)length ? length : max_i64((int64_t)cols / step_cols, 1) * step_cols;

    /* Sifting saves writes only once the queries have thresholds, and the first tile is what sets them. So that tile is
       kept small, and later ones grow. */
    bool grows = selection->is_sifted && saturating_mul(selection->block_queries, length) > room / 2;
    int64_t first_cols = grows ? 16 * top_k : length;
    if (is_screened(selection) && !(selection->is_sifted && selection->block_queries <= FEW_QUERIES))
        first_cols = max_i64(grows ? 0 : divide_up(length, SCREENED_TILE_GROWTH), least_cols);
    selection->first_tile_cols = min_i64(round_up(first_cols, round_cols), selection->tile_cols);
}

static void take_workspace(struct builder *builder, struct selection *selection)
{
    struct plan *plan = &builder->solution->plan;
    enum dtype dtype = tile_dtype(selection);
    int64_t queries = selection->block_queries,
            spans = queries * (round_up(selection->tile_cols, grain_of(selection)) / SPAN);
    selection->scores = builder_scratch(builder, dtype, spans * SPAN).buffer;
    selection->maxima = builder_scratch(builder, dtype_accumulator(dtype), spans).buffer;
    selection->lists = builder_scratch(builder, DTYPE_I32, spans).buffer;
    selection->pools = plan_scratch(plan, queries * selection->capacity * ENTRY_BYTES);
    selection->spare_pools = plan_scratch(plan, queries * selection->top_k * ENTRY_BYTES);
    selection->thresholds = plan_scratch(plan, queries * ENTRY_BYTES);
    selection->counts = builder_scratch(builder, DTYPE_I32, 2 * queries).buffer;
    selection->eligible = selection->is_filtered ? builder_scratch(builder, DTYPE_I64, spans).buffer : NO_BUFFER;
    /* The largest group must fit in the 65536 registers of NVIDIA's compute units. */
    int items = pool_group_items(&builder->target->caps, 1);
    selection->program =
        plan_program(plan, "kernels/search/select.cl", "-DDTYPE=%d -DROWS_DTYPE=%d -DITEMS=%d%s", dtype,
                     selection->rows_dtype, items, items > 256 ? " -cl-nv-maxrregcount=128" : "");
    if (!selection->rows_dtype) {
        builder_use(builder, &top_k_kernel, dtype, 0);
        builder_use(builder, &top_k_kernel, selection->best.dtype, 0);
    }
}

bool selection_can_sift(const struct builder *builder, const struct gemm *gemm)
{
    const struct method *method = &builder->method;
    return (method->family == FAMILY_AUTO || method->family == FAMILY_TENSOR) && !method->work_group[0] &&
           !method->device_launch && method->precision != PRECISION_IEEE && gemm->batch * gemm->n >= 1024 &&
           gemm->k <= 16384 && wgmma_can_sift(gemm, &builder->target->caps) &&
           target_serves(builder->target, FAMILY_TENSOR, gemm->dtype) &&
           target_has_kernel(builder->target, &sift_kernel, gemm->dtype);
}

void selection_sift(struct builder *builder, const struct selection *selection, const struct tile *tile,
                    const struct gemm *gemm, struct sift_terms terms)
{
    struct gemm sized = *gemm;
    sized.m = tile->queries;
    if (gemm->dtype != DTYPE_I8)
        sized.n = tile->cols;
    sized.out = (struct matrix){.buffer = selection->scores, .dtype = selection->best.dtype, .row_stride = tile->pitch};
    uint32_t rows_dtype = gemm->dtype == DTYPE_I8 ? selection->rows_dtype : DTYPE_NONE;
    builder_use(builder, &sift_kernel, gemm->dtype,
                (uint32_t)wgmma_sift_variant(&sized) | rows_dtype << SIFT_ROWS_SHIFT);
    solution_report(builder->solution, &sift_kernel);
    builder_spend(builder, wgmma_sift_estimate_s(&sized, &builder->target->caps));
    wgmma_sift(&sized,
               &(struct sieve){tile->first_col, tile->cols, selection->maxima,
                               tile->index ? selection->thresholds : NO_BUFFER, terms},
               &builder->target->caps, &builder->solution->plan);
}

void launch_tile(struct launch *launch, const struct selection *selection, const struct tile *tile)
{
    LAUNCH_ARGS(launch, ARG_BUFFER(selection->scores), ARG_LONG(tile->pitch), ARG_LONG(tile->first_col),
                ARG_INT(tile->cols), ARG_BUFFER(selection->maxima));
    if (selection->add_search_arguments)
        selection->add_search_arguments(launch, selection, tile);
}

static void find_maxima(struct builder *builder, const struct selection *selection, const struct tile *tile)
{
    int stretch = is_cpu(&builder->target->caps) ? 256 : 1;
    int64_t item_cols = min_i64((int64_t)SPAN * stretch, tile->cols);
    struct sweep sweep = builder_sweep(builder, selection->program, "find_maxima",
                                       tile->queries * divide_up(tile->cols, item_cols), 20 + 0.3 * (double)item_cols);
    for (struct launch *launch; (launch = builder_next_launch(builder, &sweep));) {
        LAUNCH_ARGS(launch, ARG_INT(stretch));
        launch_tile(launch, selection, tile);
    }
}

static void keep_best(struct builder *builder, const struct selection *selection, const struct tile *tile, bool is_last)
{
    const struct device_caps *caps = &builder->target->caps;
    double rounds = (double)divide_up(tile->queries, (int64_t)caps->compute_units * (is_cpu(caps) ? 1 : 4));
    double entries = (double)min_i64(tile->cols, selection->top_k * (tile->index ? 1 : 4));
    double group_ns = is_cpu(caps) ? 100 + (double)tile->cols / SPAN + 30 * entries : 5000 + 30 * entries;
    builder_spend(builder, 1e-9 * (20000 + rounds * group_ns));
    /* Slices are cut for the worst case, in which every score is rescored. The estimate is for typical data. */
    int64_t rescored =
        is_screened(selection) ? min_i64(tile->cols, selection->spare + selection->top_k * 4 * SPAN) : tile->cols;
    builder->slice_s += 1e-9 * rounds * (double)rescored * selection->rescoring_ns;

    struct launch *launch = plan_launch(&builder->solution->plan, selection->program, "keep_best");
    launch_groups(launch, tile->queries, pool_group_items(caps, selection->queries));
    LAUNCH_ARGS(launch, ARG_BUFFER(selection->pools), ARG_LONG(selection->capacity), ARG_BUFFER(selection->thresholds),
                ARG_BUFFER(selection->counts), ARG_BUFFER(selection->lists), ARG_INT(selection->top_k),
                ARG_INT(selection->spare), ARG_INT(most_survivors(selection, tile->index, tile->cols_done)),
                ARG_INT(selection->bucket_count),
                ARG_INT(round_up(64 - __builtin_clzll((uint64_t)(selection->first_col + selection->length) | 1), 8)),
                ARG_INT(tile->index == 0), ARG_INT(is_last));
    launch_tile(launch, selection, tile);
}

/* REPLY_PARAMS of kernels/search/ranking.clh, from query `first` on. */
#define REPLY_ARGS(of, first)                                                                                          \
    ARG_BUFFER((of).best.buffer), ARG_LONG((of).best.offset + (first) * (of).top_k), ARG_BUFFER((of).indices.buffer),  \
        ARG_LONG((of).indices.offset + (first) * (of).top_k), ARG_INT((of).negates)

static void select_short(struct builder *builder, const struct selection *selection, const struct tile *tile)
{
    int64_t stretch = is_cpu(&builder->target->caps) ? 256 : 1;
    double query_ns = (double)(5 + tile->cols * (3 + min_i64(selection->top_k, tile->cols)) + selection->top_k) +
                      (double)tile->cols * selection->rescoring_ns;
    struct sweep sweep = builder_sweep(builder, selection->program, "select_short", divide_up(tile->queries, stretch),
                                       (double)min_i64(stretch, tile->queries) * query_ns);
    for (struct launch *launch; (launch = builder_next_launch(builder, &sweep));) {
        LAUNCH_ARGS(launch, ARG_LONG(stretch), ARG_LONG(tile->queries), ARG_LONG(selection->top_k),
                    REPLY_ARGS(*selection, tile->first_query));
        launch_tile(launch, selection, tile);
    }
}

static bool add_tile(struct builder *builder, const struct selection *selection, struct tile *tile, bool is_last,
                     struct error *err)
{
    struct plan *plan = &builder->solution->plan;
    tile->scores = (struct place){.buffer = selection->scores, .dtype = tile_dtype(selection)};
    plan->ways |= (unsigned)!is_last << WAY_TILES;
    tile->pitch =
        selection->is_sifted || is_screened(selection) ? round_up(tile->cols, grain_of(selection)) : tile->cols;
    tile->cols_done += tile->cols;
    int mark = plan->scratch_taken;
    if (tile->cols > 0 && !selection->score(builder, selection, tile, err))
        return false;
    plan_free_scratch_since(plan, mark);
    if (is_short(&builder->target->caps, selection)) {
        select_short(builder, selection, tile);
        return true;
    }
    if (!selection->is_sifted && !selection->has_maxima)
        find_maxima(builder, selection, tile);
    keep_best(builder, selection, tile, is_last);
    tile->index++;
    return true;
}

/* Tiles are made nearly equal in size, so that all get the same recipe and duplicate rows get identical scores. Sifted
 * tiles all use one kernel, and screened ones give no scores, so their sizes are free. */
static int64_t grains_of_next_tile(const struct selection *selection, int64_t grains_left, int64_t most_cols,
                                   bool is_in_front)
{
    int64_t most = max_i64(1, divide_up(most_cols, grain_of(selection)));
    if (selection->is_sifted || is_screened(selection))
        return is_in_front ? min_i64(most, grains_left) : (grains_left - 1) % most + 1;
    return divide_up(grains_left, max_i64(1, divide_up(grains_left, most)));
}

/* The first, growing tiles come from the front, and full-size ones from the back. So the thresholds rise early whether
   the scores are in ascending or descending order. */
static bool add_tiles(struct builder *builder, const struct selection *selection, struct tile tile, struct error *err)
{
    int64_t grain = grain_of(selection), end_col = selection->first_col + selection->length;
    int64_t front = 0, back = divide_up(selection->length, grain), most_cols = selection->first_tile_cols;
    do {
        bool is_in_front = front == 0 || most_cols < selection->tile_cols;
        int64_t grains = grains_of_next_tile(selection, back - front, most_cols, is_in_front);
        tile.first_col = selection->first_col + grain * (is_in_front ? front : back - grains);
        tile.cols = min_i64(grain * grains, end_col - tile.first_col);
        front += is_in_front ? grains : 0;
        back -= is_in_front ? 0 : grains;
        if (!add_tile(builder, selection, &tile, front == back, err))
            return false;
        most_cols =
            min_i64(most_cols * (is_screened(selection) ? SCREENED_TILE_GROWTH : TILE_GROWTH), selection->tile_cols);
    } while (front < back);
    return true;
}

/* A dry run plans one tile, and scales its estimate by the number of tiles. */
static bool estimate_tiles(struct builder *builder, const struct selection *selection, struct tile tile,
                           struct error *err)
{
    double *estimate_s = &builder->solution->estimate_s, before_s = *estimate_s;
    tile.cols = min_i64(selection->tile_cols, selection->length);
    tile.first_col = selection->first_col;
    tile.index = tile.cols < selection->length;
    bool is_added = add_tile(builder, selection, &tile, true, err);
    *estimate_s += (*estimate_s - before_s) * fmax(0, (double)selection->length / (double)selection->tile_cols - 1);
    return is_added;
}

/* The first pass sorts runs, and each later one merges them in pairs, between the pools and the spare pools. */
static void sort_block(struct builder *builder, const struct selection *selection, const struct tile *block)
{
    bool on_cpu = is_cpu(&builder->target->caps);
    int64_t top_k = selection->top_k, first_run = on_cpu ? 16 : 128;
    int program = plan_program(&builder->solution->plan, "kernels/search/sort.cl", "-DDTYPE=%d", selection->best.dtype);
    const int pools[] = {selection->pools, selection->spare_pools};
    const int64_t pitches[] = {selection->capacity, top_k};
    for (int pass = 0, is_last = false; !is_last; pass++) {
        int64_t run = pass ? first_run << (pass - 1) : first_run, stretch = on_cpu ? 4096 : pass ? 8 : 1;
        is_last = first_run << pass >= top_k;
        double entries = (double)min_i64(stretch, top_k);
        struct sweep sweep = builder_sweep(builder, program, pass ? "merge_runs" : "sort_runs",
                                           block->queries * divide_up(top_k, stretch),
                                           pass ? 50 + 6 * entries : entries * (double)min_i64(run, top_k));
        int from = pass % 2, to = !from;
        BUILD_SWEEP(builder, &sweep, ARG_LONG(top_k), ARG_LONG(run), ARG_LONG(stretch), ARG_BUFFER(pools[from]),
                    ARG_LONG(pitches[from]), ARG_BUFFER(pools[to]), ARG_LONG(pitches[to]), ARG_INT(is_last),
                    REPLY_ARGS(*selection, block->first_query));
    }
}

bool build_selection(struct builder *builder, struct selection *selection, struct error *err)
{
    if (selection->top_k > MAX_TOP_K)
        return error_set(err, ERROR_TOO_LARGE, "top_k is %" PRId64 " but the limit is %d", selection->top_k, MAX_TOP_K);
    choose_sizes(&builder->target->caps, selection);
    take_workspace(builder, selection);
    struct plan *plan = &builder->solution->plan;
    for (struct tile block = {0}; block.first_query < selection->queries; block.first_query += block.queries) {
        double *estimate_s = &builder->solution->estimate_s, before_s = *estimate_s;
        int mark = plan->scratch_taken;
        block.queries = min_i64(selection->block_queries, selection->queries - block.first_query);
        if (selection->begin_block)
            block.queries = selection->begin_block(builder, selection->context, block.first_query, block.queries);
        double blocks = (double)selection->queries / (double)block.queries;
        double tiles = blocks * ceil((double)selection->length / (double)selection->tile_cols);
        if (!builder->is_dry && block.first_query == 0 && fmax(blocks, tiles) > MAX_TILES)
            return error_set(err, ERROR_TOO_LARGE, "the scores would take %.3g tiles; the limit is %d",
                             fmax(blocks, tiles), MAX_TILES);
        if (!(builder->is_dry ? estimate_tiles : add_tiles)(builder, selection, block, err))
            return false;
        if (!is_short(&builder->target->caps, selection))
            sort_block(builder, selection, &block);
        plan_free_scratch_since(plan, mark);
        if (builder->is_dry) {
            *estimate_s += (*estimate_s - before_s) * (blocks - 1);
            break;
        }
    }
    return true;
}

void selection_merge(struct builder *builder, const struct selection *earlier, const struct selection *later)
{
    builder_use(builder, &top_k_kernel, earlier->best.dtype, 0);
    int program = plan_program(&builder->solution->plan, "kernels/search/sort.cl", "-DDTYPE=%d", earlier->best.dtype);
    struct sweep sweep =
        builder_sweep(builder, program, "merge_replies", earlier->queries, 20 * (double)earlier->top_k);
    BUILD_SWEEP(builder, &sweep, ARG_LONG(earlier->top_k), ARG_BUFFER(later->best.buffer),
                ARG_BUFFER(later->indices.buffer), ARG_LONG(later->first_col), REPLY_ARGS(*earlier, 0));
}

bool selection_plan_tile(struct builder *builder, const struct problem_tile *tile, bool negates, struct error *err)
{
    const struct problem *problem = &tile->problem;
    if (tile->first_col == 0)
        return problem->operation->plan(builder, problem, tile->places, err);
    const struct selection earlier = {.queries = problem->result.shape[0],
                                      .top_k = problem->top_k,
                                      .best = tile->places[PLACE_RESULT],
                                      .indices = tile->places[PLACE_INDICES],
                                      .negates = negates};
    struct problem_tile later = *tile;
    for (int place = PLACE_RESULT; place <= PLACE_INDICES; place++)
        later.places[place] = builder_scratch(builder, tile->places[place].dtype, earlier.queries * earlier.top_k);
    if (!problem->operation->plan(builder, problem, later.places, err))
        return false;
    builder->solution->plan.ways |= 1U << WAY_STREAMED_TOP_K;
    selection_merge(builder, &earlier,
                    &(struct selection){.first_col = tile->first_col,
                                        .best = later.places[PLACE_RESULT],
                                        .indices = later.places[PLACE_INDICES]});
    return true;
}
