/* The routes of stored matrices. Whatever may wait for the disk, or takes longer with more data, runs on a worker. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "array/convert.h"
#include "base/arith.h"
#include "base/patch.h"
#include "http/net/conditions.h"
#include "http/net/intake.h"
#include "http/routes/handlers.h"
#include "http/routes/replies.h"
#include "wire/reply/reply.h"

static struct store *store_of(const struct exchange *exchange)
{
    return exchange->service->engine->store;
}

static bool overwrites(const struct exchange *exchange)
{
    return exchange->route->goal == DECODE_ROWS;
}

static struct view *matrix_of(struct exchange *exchange)
{
    return &exchange->request.matrix;
}

static void write_entry(void *writer, const char *name, const struct view *matrix, bool is_shared)
{
    write_object_start(writer, NULL);
    describe_matrix(writer, name, matrix);
    if (is_shared)
        write_boolean(writer, "shared", true);
    write_end(writer);
}

/* A broadcast view, which has strides of zero, is small to send but may be huge to store. */
static bool check_stored_size(struct exchange *exchange, const struct view *matrix, enum dtype dtype, struct error *err)
{
    int64_t size_bytes = view_counted_bytes(matrix, dtype_size(dtype));
    int64_t limit_bytes = account_limit_bytes(&exchange->account);
    return size_bytes <= limit_bytes ||
           error_set(err, ERROR_TOO_LARGE, "the matrix counts as %lld bytes; %s is %lld", (long long)size_bytes,
                     account_limit_name(&exchange->account), (long long)limit_bytes);
}

/* Corrects the budget before a copy is made. By now the request holds only the matrix, and `other_bytes` for the other
   arrays of its file. */
static struct allocator *allocator_for_copy(struct exchange *exchange, const struct view *matrix, int64_t other_bytes)
{
    exchange->budget.held_bytes = other_bytes + (matrix->blob->stored ? 0 : (int64_t)matrix->blob->size_bytes);
    return &exchange->budget.allocator;
}

static bool make_storable(struct exchange *exchange, const char *name, struct view *matrix, int64_t other_bytes,
                          struct error *err)
{
    enum dtype dtype =
        exchange->request.matrix_dtype ? exchange->request.matrix_dtype : dtype_promote(matrix->dtype, matrix->dtype);
    bool ok = check_stored_size(exchange, matrix, dtype, err) &&
              view_convert_to_store(matrix, dtype, name, allocator_for_copy(exchange, matrix, other_bytes), err) &&
              view_compact(matrix, allocator_for_copy(exchange, matrix, other_bytes), err);
    if (ok && matrix->blob->stored) /* the body named another matrix, whose blob now serves both */
        blob_freeze(matrix->blob);
    return ok;
}

static struct store_condition condition_of(const struct exchange *exchange)
{
    return (struct store_condition){exchange->if_match || exchange->if_none_match ? conditions_check : NULL, exchange};
}

static bool respond_with_receipt(struct exchange *exchange, const struct store_write *write,
                                 const struct store_receipt *receipt)
{
    struct writer writer = writer_of_object(&heap_allocator, NULL);
    describe_matrix(&writer, write->name, &receipt->matrix);
    if (write->appends)
        write_integer(&writer, "first_row", receipt->first_row);
    char location[sizeof "/v1/matrices/" + sizeof exchange->argument];
    stpcpy(stpcpy(location, "/v1/matrices/"), write->name);
    return respond_written(exchange, receipt->existed ? MHD_HTTP_OK : MHD_HTTP_CREATED, &writer) &&
           respond_header(exchange, MHD_HTTP_HEADER_LOCATION, receipt->existed ? NULL : location) &&
           respond_header(exchange, MHD_HTTP_HEADER_ETAG, tag_text(receipt->version).text);
}

static bool write_matrix(struct exchange *exchange, struct view *matrix, bool appends)
{
    struct error *err = &exchange->error;
    const struct store_write write = {exchange->argument,
                                      matrix,
                                      exchange->request.matrix_ttl_s,
                                      appends,
                                      .condition = condition_of(exchange),
                                      .at = overwrites(exchange) ? &exchange->request.at : NULL};
    struct store_receipt receipt;
    return make_storable(exchange, write.name, matrix, 0, err) &&
           store_write(store_of(exchange), &exchange->account.identity, &write, 1, &receipt, err) &&
           respond_with_receipt(exchange, &write, &receipt);
}

/* Replaces each array's key by the name that it is stored under. All get the same prefix, so they stay sorted. */
static bool prepare_arrays(struct exchange *exchange, struct store_write *writes, struct error *err)
{
    struct named_arrays *arrays = &exchange->extras.arrays;
    for (int i = 0; i < arrays->count; i++) {
        struct named_array *array = &arrays->items[i];
        char name[sizeof exchange->argument + sizeof array->key];
        snprintf(name, sizeof name, "%s.%s", exchange->argument, array->key);
        if (!matrix_name_check(name, err))
            return error_set(err, err->code, "%s; store '%s' by itself, with key", err->detail, array->key);
        memcpy(array->key, name, sizeof array->key);
        arrays->size_bytes -= view_size_bytes(&array->view);
        if (!make_storable(exchange, name, &array->view, arrays->size_bytes, err))
            return false;
        arrays->size_bytes += view_size_bytes(&array->view);
        writes[i] = (struct store_write){array->key, &array->view, exchange->request.matrix_ttl_s,
                                         .condition = condition_of(exchange)};
    }
    return true;
}

static bool write_arrays(struct exchange *exchange)
{
    const struct named_arrays *arrays = &exchange->extras.arrays;
    struct error *err = &exchange->error;
    struct store_write *writes = calloc((size_t)arrays->count, sizeof *writes);
    struct store_receipt receipt;
    bool is_stored = (writes || error_out_of_memory(err)) && prepare_arrays(exchange, writes, err) &&
                     store_write(store_of(exchange), &exchange->account.identity, writes, arrays->count, &receipt, err);
    free(writes);
    if (!is_stored)
        return false;
    struct writer writer = writer_of_object(&heap_allocator, NULL);
    write_array_start(&writer, "matrices");
    for (int i = 0; i < arrays->count; i++)
        write_entry(&writer, arrays->items[i].key, &arrays->items[i].view, false);
    return respond_written(exchange, receipt.existed ? MHD_HTTP_OK : MHD_HTTP_CREATED, &writer);
}

static bool write_decoded(struct exchange *exchange, bool appends)
{
    struct named_arrays *arrays = &exchange->extras.arrays;
    if (arrays->count == 0)
        return write_matrix(exchange, matrix_of(exchange), appends);
    if (!appends && !overwrites(exchange))
        return write_arrays(exchange);
    if (arrays->count > 1)
        return bad_request(&exchange->error, "the body holds %d arrays; say with key which has the rows",
                           arrays->count);
    return write_matrix(exchange, &arrays->items->view, appends);
}

/* A PUT replaces the matrix, or some of its rows, and a POST appends rows to it. */
bool route_write_matrix(struct exchange *exchange)
{
    bool appends = strcmp(exchange->method, MHD_HTTP_METHOD_POST) == 0;
    struct view existing = {0};
    if ((appends || overwrites(exchange)) && store_get(store_of(exchange), &exchange->account.identity,
                                                       exchange->argument, &existing, NULL, &exchange->error))
        decoder_impose_dtype(exchange->decoder, existing.dtype);
    view_release(&existing);
    bool has_reply = finish_decoding(exchange) && write_decoded(exchange, appends);
    named_arrays_release(&exchange->extras.arrays);
    return has_reply;
}

/* Replies must not be cached: all formats have the same ETag, so a cache could take one format for another. */
static bool add_version_headers(struct exchange *exchange)
{
    return respond_header(exchange, MHD_HTTP_HEADER_ETAG, tag_text(exchange->version).text) &&
           respond_header(exchange, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
}

static bool render(struct exchange *exchange)
{
    /* format=none needs no data, so a temporary stays on its device. But one that was lost with its device must still
       give its error. */
    struct blob *blob = matrix_of(exchange)->blob;
    bool needs_bytes = exchange->request.format != FORMAT_NONE || blob->keeper == &lost_keeper;
    return (!needs_bytes || blob_fetch(blob, &exchange->error)) &&
           reply_render_matrix(exchange->argument, matrix_of(exchange), exchange->request.format,
                               reply_allocator(exchange, matrix_of(exchange), exchange->request.format),
                               &exchange->body, &exchange->error) &&
           respond(exchange, MHD_HTTP_OK) && add_shape_headers(exchange, matrix_of(exchange)) &&
           add_version_headers(exchange);
}

/* A binary reply is sent from the stored bytes themselves, so only text has a limit. */
static bool check_printed_size(struct exchange *exchange, struct error *err)
{
    int64_t size_bytes = view_counted_bytes(matrix_of(exchange), dtype_size(matrix_of(exchange)->dtype));
    int64_t limit_bytes = exchange->service->engine->settings.max_result_bytes / 4;
    return !format_is_text(exchange->request.format) || size_bytes <= limit_bytes ||
           error_set(
               err, ERROR_TOO_LARGE,
               "'%s' counts as %lld bytes, and JSON or CSV may take %lld (a quarter of max_result); try format=npy",
               exchange->argument, (long long)size_bytes, (long long)limit_bytes);
}

static bool cut_to_rows(struct exchange *exchange, struct error *err)
{
    struct row_range rows = exchange->request.rows;
    struct view *matrix = matrix_of(exchange);
    if (!rows.is_given)
        return true;
    if (matrix->rank == 0)
        return error_set(err, ERROR_SHAPE_MISMATCH, "'%s' is a single number, and has no rows", exchange->argument);
    int64_t start = slice_bound(rows.start, matrix->shape[0]);
    matrix->shape[0] = max_i64(slice_bound(rows.stop, matrix->shape[0]) - start, 0);
    matrix->offset = view_element_count(matrix) > 0 ? start * matrix->strides[0] : 0;
    return true;
}

static bool find_matrix(struct exchange *exchange, bool may_wait)
{
    struct error *err = &exchange->error;
    return store_get_snapshot(store_of(exchange), &exchange->account.identity, exchange->argument, may_wait,
                              matrix_of(exchange), &exchange->version, err) &&
           cut_to_rows(exchange, err) && check_printed_size(exchange, err) &&
           conditions_check(exchange, exchange->argument, exchange->version, err);
}

static bool answer(struct exchange *exchange)
{
    return tag_list_has(exchange->if_none_match, exchange->version, true)
               ? respond(exchange, MHD_HTTP_NOT_MODIFIED) && add_version_headers(exchange)
               : render(exchange);
}

static bool wait_and_answer(struct exchange *exchange)
{
    return find_matrix(exchange, true) && answer(exchange);
}

bool route_get_matrix(struct exchange *exchange)
{
    struct error *err = &exchange->error;
    if (!matrix_name_check(exchange->argument, err) || !intake_decoder(exchange, DECODE_DOWNLOAD, err) ||
        !finish_decoding(exchange))
        return false;
    if (!find_matrix(exchange, false))
        return err->code == ERROR_OVERLOADED && exchange_offload(exchange, false, wait_and_answer, NULL);
    bool is_on_host = !matrix_of(exchange)->blob->keeper;
    return exchange_offload(exchange, is_on_host && reply_is_quick(matrix_of(exchange), exchange->request.format),
                            answer, NULL);
}

bool route_delete_matrix(struct exchange *exchange)
{
    const struct store_write removal = {exchange->argument, .condition = condition_of(exchange)};
    return matrix_name_check(exchange->argument, &exchange->error) &&
           store_write(store_of(exchange), &exchange->account.identity, &removal, 1, &(struct store_receipt){0},
                       &exchange->error) &&
           respond(exchange, MHD_HTTP_NO_CONTENT);
}

bool route_list_matrices(struct exchange *exchange)
{
    struct writer writer = writer_of_object(&exchange->account.allocator, NULL);
    write_array_start(&writer, "matrices");
    store_each(store_of(exchange), &exchange->account.identity, exchange->option, write_entry, &writer,
               &writer.failure);
    return respond_written(exchange, MHD_HTTP_OK, &writer);
}

bool route_delete_matrices(struct exchange *exchange)
{
    if (!exchange->option[0])
        return bad_request(&exchange->error, "DELETE /v1/matrices needs a prefix that is not empty");
    int64_t count = 0;
    if (!store_delete_each(store_of(exchange), &exchange->account.identity, exchange->option, &count, &exchange->error))
        return false;
    struct writer writer = writer_of_object(&heap_allocator, NULL);
    write_integer(&writer, "deleted", count);
    return respond_written(exchange, MHD_HTTP_OK, &writer);
}
