#include "launch/launch.h"

#include <assert.h>
#include <string.h>

#include "base/arith.h"

void launch_groups(struct launch *launch, int64_t count, int64_t group_size)
{
    launch->groups[0] = count;
    launch->group_size[0] = group_size;
}

void launch_buffer(struct launch *launch, int buffer)
{
    assert(launch->arg_count < LAUNCH_MAX_ARGS);
    launch->args[launch->arg_count++] = (struct launch_arg){.buffer = (int16_t)buffer};
}

void launch_value(struct launch *launch, const void *value, size_t size_bytes)
{
    assert(launch->arg_count < LAUNCH_MAX_ARGS && launch->value_bytes + size_bytes <= LAUNCH_ARG_BYTES);
    launch->args[launch->arg_count++] = (struct launch_arg){-1, (int16_t)launch->value_bytes, (int16_t)size_bytes};
    memcpy(launch->values + launch->value_bytes, value, size_bytes);
    launch->value_bytes += (int)size_bytes;
}

void launch_int(struct launch *launch, int32_t value)
{
    launch_value(launch, &value, sizeof value);
}

void launch_long(struct launch *launch, int64_t value)
{
    launch_value(launch, &value, sizeof value);
}

void launch_scalar(struct launch *launch, enum dtype dtype, struct scalar value)
{
    double bits[2] = {0};
    dtype_store(dtype, bits, 0, value);
    launch_value(launch, bits, dtype_size(dtype));
}

void launch_pause(struct launch *launch, int64_t bookmark_count)
{
    launch_buffer(launch, LAUNCH_PAUSE);
    launch->bookmark_count = bookmark_count;
}

void launch_matrix(struct launch *launch, const struct matrix *matrix)
{
    launch_buffer(launch, matrix->buffer);
    launch_long(launch, matrix->offset);
    launch_long(launch, matrix->batch_stride);
    launch_long(launch, matrix->row_stride);
    launch_long(launch, matrix->col_stride);
}

bool launch_narrow(const struct launch *launch, struct interval rows, struct launch *part)
{
    const struct row_map *map = &launch->row_map;
    struct interval items;
    memcpy(&items, launch->values, sizeof items);
    items = (struct interval){max_i64(items.first, rows.first / map->rows * map->items),
                              min_i64(items.end, divide_up(rows.end, map->rows) * map->items)};
    if (items.first >= items.end)
        return false;
    *part = *launch;
    memcpy(part->values, &items, sizeof items);
    part->groups[0] = divide_up(items.end - items.first, map->items_per_group);
    part->estimate_s *= (double)part->groups[0] / (double)launch->groups[0];
    return true;
}
