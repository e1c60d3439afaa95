#include "launch/plan.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/list.h"

/* A limit, because derived buffers are found by linear search, both here and on the device. */
enum { MAX_DERIVED_BUFFERS = 1024 };

void plan_release(struct plan *plan)
{
    free(plan->buffers);
    free(plan->programs);
    free(plan->launches);
    *plan = (struct plan){0};
}

static int add_buffer(struct plan *plan, const struct plan_buffer *buffer)
{
    if (plan->buffer_count == INT16_MAX || !LIST_MAKE_ROOM(&plan->buffers, plan->buffer_count)) {
        plan->incomplete = true;
        return 0;
    }
    plan->buffers[plan->buffer_count] = *buffer;
    return plan->buffer_count++;
}

int plan_value_buffer(struct plan *plan, enum buffer_role role, int value, struct range range)
{
    return add_buffer(plan, &(struct plan_buffer){.role = role,
                                                  .size_bytes = range_size_bytes(range),
                                                  .value = value,
                                                  .range = range,
                                                  .rows = source_rows_of(range)});
}

/* Prefers the smallest buffer that is large enough and, failing that, the one that has to grow least. */
static bool suits_better(int64_t candidate_bytes, int64_t best_bytes, int64_t size_bytes)
{
    return best_bytes < size_bytes ? candidate_bytes > best_bytes
                                   : candidate_bytes >= size_bytes && candidate_bytes < best_bytes;
}

int plan_reusable(struct plan *plan, enum buffer_role role, int64_t size_bytes)
{
    size_bytes = max_i64(size_bytes, 1);
    struct plan_buffer *best = NULL;
    for (int i = 0; i < plan->buffer_count; i++) {
        struct plan_buffer *buffer = &plan->buffers[i];
        if (buffer->role == role && !buffer->taken_at &&
            (!best || suits_better(buffer->size_bytes, best->size_bytes, size_bytes)))
            best = buffer;
    }
    int taken_at = ++plan->scratch_taken;
    if (!best)
        return add_buffer(plan, &(struct plan_buffer){.role = role, .size_bytes = size_bytes, .taken_at = taken_at});
    best->size_bytes = max_i64(best->size_bytes, size_bytes);
    best->taken_at = taken_at;
    return (int)(best - plan->buffers);
}

int plan_scratch(struct plan *plan, int64_t size_bytes)
{
    return plan_reusable(plan, BUFFER_SCRATCH, size_bytes);
}

void plan_free_scratch_since(struct plan *plan, int mark)
{
    for (int i = 0; i < plan->buffer_count; i++)
        if (plan->buffers[i].taken_at > mark)
            plan->buffers[i].taken_at = 0;
}

int plan_status_buffer(struct plan *plan)
{
    for (int i = 0; i < plan->buffer_count; i++)
        if (plan->buffers[i].role == BUFFER_STATUS)
            return i;
    return plan_value_buffer(plan, BUFFER_STATUS, 0, range_of_bytes(0, 2 * sizeof(int32_t)));
}

int plan_derive(struct plan *plan, int source, int64_t size_bytes, const char *layout, struct source_rows rows)
{
    if (plan->incomplete || plan->buffers[source].role == BUFFER_SCRATCH)
        return plan_scratch(plan, size_bytes);
    const struct plan_buffer *from = &plan->buffers[source];
    struct plan_buffer wanted = {
        .role = BUFFER_DERIVED, .size_bytes = size_bytes, .value = from->value, .range = from->range, .rows = rows};
    int length = snprintf(wanted.layout, sizeof wanted.layout, "%s%s;", from->layout, layout);
    if (length >= LAYOUT_KEY_BYTES || plan->derived_count == MAX_DERIVED_BUFFERS)
        return plan_scratch(plan, size_bytes);
    for (int i = 0; i < plan->buffer_count; i++) {
        struct plan_buffer *buffer = &plan->buffers[i];
        if (buffer->role == BUFFER_DERIVED && buffer->value == wanted.value &&
            range_equals(buffer->range, wanted.range) && buffer->rows.count == rows.count &&
            strcmp(buffer->layout, wanted.layout) == 0) {
            buffer->has_fillers = true;
            return i;
        }
    }
    plan->derived_count++;
    return add_buffer(plan, &wanted);
}

int plan_derive_matrix(struct plan *plan, const struct matrix *matrix, struct derived_shape shape, int64_t size_bytes,
                       const char *layout_format, ...)
{
    if (!matrix->is_stored || plan->incomplete)
        return plan_scratch(plan, size_bytes);
    const struct plan_buffer *from = &plan->buffers[matrix->buffer];
    /* The bytes of the blob that stand behind each element of that buffer; zero if there are no such. */
    int64_t element_bytes = from->rows.pitch_bytes *
                            (from->role == BUFFER_INPUT ? (int64_t)dtype_size(matrix->dtype) : from->rows_are_elements);
    int64_t reach = (shape.cols - 1) * matrix->col_stride;
    struct source_rows rows = {0};
    if (shape.batch == 1 && shape.coupled_rows < shape.rows && element_bytes && 0 <= reach &&
        reach < matrix->row_stride)
        rows = (struct source_rows){from->rows.offset_bytes + matrix->offset * element_bytes,
                                    matrix->row_stride * element_bytes, shape.rows};
    char layout[2 * LAYOUT_KEY_BYTES];
    int length =
        snprintf(layout, sizeof layout,
                 "%s%s at %" PRId64 " %" PRId64 ":%" PRId64 " %" PRId64 ":%" PRId64 " %" PRId64 ":%" PRId64 " as ",
                 matrix->conj ? "conjugate " : "", dtype_name(matrix->dtype), matrix->offset, shape.batch,
                 shape.batch > 1 ? matrix->batch_stride : 0, rows.count ? 0 : shape.rows, matrix->row_stride,
                 shape.cols, matrix->col_stride);
    va_list args;
    va_start(args, layout_format);
    vsnprintf(layout + length, sizeof layout - (size_t)length, layout_format, args);
    va_end(args);
    int buffer = plan_derive(plan, matrix->buffer, size_bytes, layout, rows);
    plan->buffers[buffer].coupled_rows = shape.coupled_rows;
    return buffer;
}

int plan_program(struct plan *plan, const char *path, const char *options_format, ...)
{
    struct program_spec spec = {.path = path};
    va_list args;
    va_start(args, options_format);
    int length = vsnprintf(spec.options, sizeof spec.options, options_format, args);
    va_end(args);

    for (int i = 0; i < plan->program_count; i++)
        if (strcmp(plan->programs[i].path, path) == 0 && strcmp(plan->programs[i].options, spec.options) == 0)
            return i;
    if (length >= (int)sizeof spec.options || !LIST_MAKE_ROOM(&plan->programs, plan->program_count)) {
        plan->incomplete = true;
        return 0;
    }
    plan->programs[plan->program_count] = spec;
    return plan->program_count++;
}

void plan_target_sm90a(struct plan *plan, int program)
{
    if (!plan->incomplete)
        plan->programs[program].is_sm90a = true;
}

static struct launch *clear_launch(struct launch *launch, int program, const char *kernel)
{
    *launch = (struct launch){
        .program = program, .kernel = kernel, .groups = {1, 1, 1}, .group_size = {1, 1, 1}, .fills = -1};
    return launch;
}

struct launch *plan_launch(struct plan *plan, int program, const char *kernel)
{
    plan->incomplete |= !LIST_MAKE_ROOM(&plan->launches, plan->launch_count);
    if (plan->incomplete)
        return clear_launch(&plan->spare, program, kernel);
    struct launch *launch = clear_launch(&plan->launches[plan->launch_count++], program, kernel);
    launch->estimate_s = plan->piece_s;
    launch->begins_slice = plan->slice_pending || plan->slice_count == 0;
    plan->slice_count += launch->begins_slice;
    plan->slice_pending = false;
    return launch;
}

struct launch *plan_launch_filling(struct plan *plan, int buffer, int program, const char *kernel)
{
    if (plan->incomplete || plan->buffers[buffer].has_fillers)
        return clear_launch(&plan->spare, program, kernel);
    struct launch *launch = plan_launch(plan, program, kernel);
    if (plan->buffers[buffer].role == BUFFER_DERIVED)
        launch->fills = buffer;
    return launch;
}

void plan_mark_fillers(struct plan *plan, int buffer, int first_launch)
{
    if (plan->incomplete || plan->buffers[buffer].role != BUFFER_DERIVED)
        return;
    plan->buffers[buffer].may_give_up = true;
    for (int i = first_launch; i < plan->launch_count; i++)
        plan->launches[i].fills = buffer;
}

int64_t plan_bytes(const struct plan *plan, unsigned roles)
{
    int64_t total_bytes = 0;
    for (int i = 0; i < plan->buffer_count; i++)
        if (roles >> plan->buffers[i].role & 1)
            total_bytes = saturating_add(total_bytes, plan->buffers[i].size_bytes);
    return total_bytes;
}

bool plan_fits(const struct plan *plan, const struct device_caps *caps)
{
    for (int i = 0; i < plan->buffer_count; i++)
        if (plan_buffer_device_bytes(&plan->buffers[i]) > caps->max_alloc_bytes)
            return false;
    return plan_bytes(plan, DEVICE_BUFFERS) <= caps_usable_bytes(caps);
}
