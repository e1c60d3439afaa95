#include "plan/tiles.h"

#include "base/arith.h"
#include "plan/inputs.h"

enum {
    WHOLE_TILE_ROWS = 256, /* no kernel's tile is taller */
    LEAST_SCANNED = 512,   /* enough of an axis for a product to run at full speed */
    RUN_BYTES = 2048,      /* what it costs to start a run that is pages away from the last, measured on an H200 */
    PASSES = 3,            /* that kernels make over a tile, to pack it and to read it */
    STREAMED_DIVISOR = 16  /* two tiles in flight then leave most of the device to those that stay */
};

/* The device idles while bytes that stay for several tiles move. A stored matrix is best cut into plain runs: those
   follow its rows' changes, and every job that scans it then finds the same ones. */
static const double STALL_WEIGHT = 1.5, SCATTER_WEIGHT = 1.25;

/* The axis with this id, or NULL past the last. */
static const struct axis *axis_at(const struct problem *problem, int id)
{
    const struct axes *groups[] = {&problem->outer, &problem->inner, &problem->a_only, &problem->b_only};
    for (size_t group = 0; group < COUNT_OF(groups); id -= groups[group++]->count)
        if (id < groups[group]->count)
            return &groups[group]->at[id];
    return NULL;
}

/* Narrows the loops to the box. The result becomes a matrix, with a row for each line. */
static void narrow(const struct cut *cut, const struct box *box, struct problem_tile *tile)
{
    struct problem *problem = &tile->problem;
    struct axes *groups[] = {&problem->outer, &problem->inner, &problem->a_only, &problem->b_only};
    int64_t shape[2] = {1, 1};
    for (int group = 0, id = 0; group < (int)COUNT_OF(groups); group++) {
        int end = id + groups[group]->count;
        for (groups[group]->count = 0; id < end; id++) {
            struct axis axis = *axis_at(cut->whole, id);
            struct interval part = box->along[id];
            for (enum operand operand = OPERAND_A; operand < OPERAND_COUNT; operand++)
                problem->operands[operand].offset += part.first * axis.strides[operand];
            tile->begins_sum &= group == 0 || part.first == 0;
            tile->ends_sum &= group == 0 || part.end == axis.extent;
            axis.extent = part.end - part.first;
            shape[id >= cut->line_count] *= group == 0 ? axis.extent : 1;
            axes_add(groups[group], axis);
        }
    }
    axes_make_dense(&problem->outer, TENSOR_OUT, 1);
    for (struct access *access = problem->operands; access < problem->operands + MAX_OPERANDS; access++) {
        access->offset += box->along[0].first * access->repeats.stride;
        access->repeats.extent = min_i64(access->repeats.extent, shape[0]);
        access->elements.extent = min_i64(access->elements.extent, shape[1]);
    }
    tile->first_col = cut->line_count < cut->whole->outer.count ? box->along[cut->line_count].first : 0;
    tile->sum_count = tile->begins_sum && tile->ends_sum ? 0 : saturating_mul(shape[0], shape[1]);
    problem->result = view_contiguous(problem->result.dtype, 2, shape);
    problem_set_outputs(problem);
}

/* For an output that spans so many of the axes. Unlike an input's range, it must not cover any gap. It has INT64_MAX
   bytes if no range can describe the box. */
static struct range output_range(const struct view *output, const struct axis *axes, int count, const struct box *box)
{
    int64_t stride_bytes = view_size_bytes(output);
    for (int id = 0; id < count; id++)
        stride_bytes /= axes[id].extent;
    struct range range = range_of_bytes(0, stride_bytes);
    for (int id = count - 1; id >= 0; stride_bytes *= axes[id--].extent) {
        int64_t extent = box->along[id].end - box->along[id].first;
        range.offset_bytes += box->along[id].first * stride_bytes;
        if (range.run_bytes == stride_bytes) {
            range.run_bytes *= extent;
        } else if (extent > 1) {
            range.pitch_bytes = range.run_count > 1 ? range.pitch_bytes : stride_bytes;
            if (range.run_count * range.pitch_bytes != stride_bytes || range.pitch_bytes > RANGE_MAX_PITCH_BYTES)
                return range_of_bytes(0, INT64_MAX);
            range.run_count *= extent;
        }
    }
    return range;
}

/* Short gaps are sent along, as for any input. But where the summed axes stay whole, that can make a tile too large
   however short its other sides are. It then skips them all, as a stored operand does. */
static struct range operand_range(const struct cut *cut, const struct problem *tile, enum operand operand)
{
    struct range range = inputs_range(tile, operand, false);
    if (cut->whole->operation->cuts_sums ||
        range_size_bytes(range) <= min_i64(cut->caps->max_alloc_bytes, caps_usable_bytes(cut->caps) / 4))
        return range;
    struct problem as_stored = *tile;
    as_stored.operands[operand].is_stored = true;
    return inputs_range(&as_stored, operand, false);
}

struct problem_tile tiles_at(const struct cut *cut, int64_t index, bool as_largest)
{
    const struct problem *whole = cut->whole;
    const struct box box = grid_box(&cut->grid, index);
    struct problem_tile tile = {*whole, .begins_sum = true, .ends_sum = true};
    if (whole->operation->plan_tile)
        narrow(cut, &box, &tile);
    if (whole->operation->narrow && !as_largest)
        whole->operation->narrow(&tile);
    for (int place = 0; place < PLACE_COUNT; place++) {
        int spanned = (int)min_i64(place == PLACE_LINEAR ? whole->outer.count : cut->line_count, cut->grid.count);
        if (place < MAX_OPERANDS && tile.problem.operands[place].is_read)
            tile.ranges[place] = operand_range(cut, &tile.problem, place);
        if (place >= PLACE_RESULT && problem_writes(whole, place - PLACE_RESULT))
            tile.ranges[place] =
                output_range(&whole->outputs[place - PLACE_RESULT].view, whole->outer.at, spanned, &box);
        /* A range changes with every step of the innermost loop that it varies along, and of those outside that. */
        int64_t steps = tile.loads[place] = 1;
        for (const struct grid_axis *axis = cut->grid.at; axis < cut->grid.at + cut->grid.count; axis++) {
            bool varies = place >= PLACE_RESULT
                              ? axis->id < spanned
                              : whole->operands[place].elements.extent ||
                                    (place < OPERAND_COUNT && axis_at(whole, axis->id)->strides[place]);
            steps = saturating_mul(steps, grid_steps(axis));
            tile.loads[place] = varies && grid_steps(axis) > 1 ? steps : tile.loads[place];
        }
    }
    return tile;
}

/* The cost is the time on the bus and in the device's memory. No transfer may take longer than a slice. */
static struct verdict judge(const struct grid *grid, const void *context)
{
    const struct cut *cut = context;
    double bus = caps_rate_per_s(cut->caps, RATE_BUS), memory_bytes = (double)caps_usable_bytes(cut->caps);
    double most_bytes =
        cut->room_share * fmin(fmin((double)cut->caps->max_alloc_bytes, memory_bytes), bus * PLAN_MAX_SLICE_S);
    double most_streamed_bytes = fmin(memory_bytes / STREAMED_DIVISOR, most_bytes / 2);
    double tiles = (double)grid_tile_count(grid);
    const struct problem_tile tile = tiles_at(cut, 0, true);
    double total_bytes = (double)tile.sum_count * (double)dtype_size(dtype_accumulator(cut->whole->out_dtype));
    struct verdict verdict = {.excess = excess_over(total_bytes, most_bytes)};
    for (int place = 0; place < PLACE_COUNT; place++) {
        struct range range = tile.ranges[place];
        double bytes = (double)range_size_bytes(range), loads = (double)tile.loads[place];
        bool is_stored = place < MAX_OPERANDS && cut->whole->operands[place].is_stored;
        verdict.cost += loads * (bytes + (double)range.run_count * RUN_BYTES) / bus *
                        (loads < tiles ? STALL_WEIGHT : 1) * (is_stored && range.run_count > 1 ? SCATTER_WEIGHT : 1);
        /* A stored matrix of a moderate size stays whole, as other jobs have it. */
        verdict.excess += excess_over(bytes, is_stored && loads == 1       ? fmin(most_bytes, memory_bytes / 4)
                                             : !is_stored && loads < tiles ? most_bytes
                                                                           : most_streamed_bytes);
        total_bytes += loads < tiles ? bytes : 2 * bytes;
    }
    /* Scratch may grow with an axis on which all else is broadcast. */
    for (int i = 0; i < grid->count; i++)
        verdict.excess += excess_over((double)grid->at[i].side, fmax(1, cut->room_share * most_bytes));
    verdict.excess += excess_over(total_bytes, cut->room_share * memory_bytes);
    verdict.cost += tiles * (TILE_S + PASSES * total_bytes / caps_memory_bytes_per_s(cut->caps));
    return verdict;
}

/* Tiles follow one another along the axis with this id, and so what does not vary along it stays on the device. That
   gets most of the room, and the axis then gets the rest. */
static void scan_along(struct cut *cut, int id)
{
    struct grid_axis *axis = &cut->grid.at[id < cut->line_count ? cut->line_count - 1 : id], scanned = cut->grid.at[id];
    cut->grid.at[id] = *axis;
    for (*axis = scanned; axis->side > LEAST_SCANNED;)
        grid_shorten(axis);
    grid_shrink(&cut->grid, judge, cut);
    int64_t least_side = axis->side;
    for (*axis = scanned; axis->side > least_side && judge(&cut->grid, cut).excess > 0;)
        grid_shorten(axis);
}

struct cut tiles_cut(const struct problem *whole, const struct device_caps *caps, const struct tiling *tiling)
{
    bool selects = whole->top_k && whole->result.shape[whole->result.rank - 1] != 1;
    struct cut uncut = {whole, caps, tiling->room_share, .line_count = whole->outer.count - selects};
    for (const struct axis *axis; whole->operation->plan_tile && (axis = axis_at(whole, uncut.grid.count));) {
        int id = uncut.grid.count++;
        struct grid_axis *added = &uncut.grid.at[id];
        *added = (struct grid_axis){id, axis->extent, axis->extent,
                                    .is_fixed = id >= whole->outer.count && !whole->operation->cuts_sums};
        for (enum operand operand = OPERAND_A; operand < OPERAND_COUNT; operand++)
            added->is_binary |= whole->operands[operand].is_stored && axis->strides[operand];
    }
    struct cut best = uncut;
    if (tiling->stripe_count) {
        int64_t rows = whole->outer.at[0].extent;
        best.grid.at[0].side =
            round_up(divide_up(rows, tiling->stripe_count), rows >= 2 * WHOLE_TILE_ROWS ? WHOLE_TILE_ROWS : 1);
        return best;
    }
    double least_s = INFINITY;
    for (int id = 0; id < uncut.grid.count && !uncut.grid.at[id].is_fixed; id++) {
        struct cut cut = uncut;
        scan_along(&cut, id);
        double cost_s = judge(&cut.grid, &cut).cost;
        best = cost_s < least_s ? cut : best;
        least_s = fmin(least_s, cost_s);
    }
    return best;
}
