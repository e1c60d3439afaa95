#include "plan/grid.h"

#include "base/arith.h"

int64_t grid_steps(const struct grid_axis *axis)
{
    return axis->extent > axis->side ? divide_up(axis->extent, axis->side) : 1;
}

int64_t grid_tile_count(const struct grid *grid)
{
    int64_t count = 1;
    for (int i = 0; i < grid->count; i++)
        count = saturating_mul(count, grid_steps(&grid->at[i]));
    return count;
}

struct box grid_box(const struct grid *grid, int64_t index)
{
    struct box box = {0};
    for (int i = grid->count - 1; i >= 0; i--) {
        const struct grid_axis *axis = &grid->at[i];
        int64_t first = index % grid_steps(axis) * axis->side;
        box.along[axis->id] = (struct interval){first, min_i64(first + axis->side, axis->extent)};
        index /= grid_steps(axis);
    }
    return box;
}

/* Tiles are nearly equal, and if possible a multiple of 256, 128 or 16, for whole kernel tiles and aligned rows. */
void grid_shorten(struct grid_axis *axis)
{
    int64_t steps = grid_steps(axis), grain = axis->side > 1024  ? 256
                                              : axis->side > 256 ? 128
                                              : axis->side > 64  ? 16
                                                                 : 1;
    int64_t even = round_up(divide_up(axis->extent, steps + divide_up(steps, 3)), grain);
    axis->side = axis->is_binary ? 1LL << (63 - __builtin_clzll((uint64_t)axis->side - 1))
                                 : min_i64(even, (axis->side - 1) / grain * grain);
}

void grid_shrink(struct grid *grid, grid_judge *judge, const void *context)
{
    for (struct verdict now; (now = judge(grid, context)).excess > 0;) {
        struct grid_axis *best = NULL;
        double least_price = INFINITY;
        for (struct grid_axis *axis = grid->at; axis < grid->at + grid->count; axis++) {
            const struct grid_axis before = *axis;
            if (axis->side <= 1 || axis->is_fixed)
                continue;
            grid_shorten(axis);
            struct verdict then = judge(grid, context);
            *axis = before;
            double price = then.excess < now.excess ? (then.cost - now.cost) / (now.excess - then.excess) : INFINITY;
            if (!best || price < least_price) {
                best = axis;
                least_price = price;
            }
        }
        if (!best)
            return;
        grid_shorten(best);
    }
}
