#include "device/preload.h"

#include "base/arith.h"
#include "base/patch.h"

enum { PART_BYTES = 4 << 20 };

static void let_go(struct preload *preload, struct residency *residency)
{
    buffer_pool_give_back(&residency->pool, preload->buffer);
    preload->buffer = NULL;
    view_release(&preload->matrix);
}

bool preload_begin_next(struct preload *preload, struct store *store, struct residency *residency, struct view *shape)
{
    struct view *matrix = &preload->matrix;
    if (!store_get_newer(store, &preload->change, matrix))
        return false;
    *shape = view_contiguous(matrix->dtype, matrix->rank, matrix->shape);
    preload->sent_bytes = 0;
    if (!matrix->blob->keeper && !residency_has(residency, matrix->blob))
        preload->buffer = residency_allocate_spare(residency, view_size_bytes(matrix));
    if (!preload->buffer)
        view_release(matrix);
    return true;
}

/* Errors are ignored here, since the job that needs the matrix meets them again and reports them. */
bool preload_continue(struct preload *preload, struct residency *residency)
{
    if (!preload->buffer)
        return false;
    const struct view *matrix = &preload->matrix;
    struct range range = range_of_bytes(matrix->offset * (int64_t)dtype_size(matrix->dtype), view_size_bytes(matrix));
    int64_t part_bytes = min_i64(PART_BYTES, range.run_bytes - preload->sent_bytes);
    bool is_held = blob_try_hold(matrix->blob, HOLD_BRIEF);
    if (is_held && preload->sent_bytes == 0)
        preload->revision = matrix->blob->revision;
    struct error ignored;
    /* A matrix whose rows are overwritten meanwhile comes up again, as a newer one. */
    bool is_sent =
        is_held && preload->revision == matrix->blob->revision &&
        context_write(residency->pool.context, preload->buffer->memory, preload->sent_bytes,
                      (char *)matrix->blob->data + range.offset_bytes + preload->sent_bytes, part_bytes, &ignored);
    preload->sent_bytes += part_bytes;
    bool is_whole = preload->sent_bytes == range.run_bytes;
    if (is_sent && is_whole)
        residency_keep_spare(
            residency, matrix->blob,
            &(struct plan_buffer){.size_bytes = range.run_bytes, .range = range, .rows = source_rows_of(range)},
            preload->buffer);
    if (is_held)
        blob_end_hold(matrix->blob, HOLD_BRIEF);
    if (!is_sent || is_whole)
        let_go(preload, residency);
    return true;
}

void preload_abandon(struct preload *preload, struct residency *residency)
{
    if (preload->buffer) {
        preload->change--;
        let_go(preload, residency);
    }
}
