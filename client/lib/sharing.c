#include "sharing.h"

#include <cjson/cJSON.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bodies.h"
#include "copy.h"

/* Below the first size, a call gains little from a region. In a larger call, an array below the second
   still travels in the body. */
enum { SHARED_CALL_BYTES = 1 << 20, SHARED_ARRAY_BYTES = 64 << 10 };

/* The caller's exchange, with descriptions of views in place of its large arrays. */
struct shared_call {
    struct exchange exchange;
    struct source *sources; /* its parts, or its whole body */
    struct copy *copies;
    int source_count, copy_count;
    size_t copied_bytes;
    bool has_views;
    const void *staged; /* where the result arrives, if it must be copied from there */
    char *out_option;   /* empty for a result that comes in the body */
};

static size_t size_of(const struct matmul_array *array)
{
    size_t size_bytes;
    return matmul_array_size(array, &size_bytes) ? size_bytes : 0;
}

static size_t describe_view(char text[ARRAY_HEADER_BYTES], const struct region *region,
                            const struct matmul_array *array)
{
    char *at = text, *end = text + ARRAY_HEADER_BYTES;
    at += snprintf(at, (size_t)(end - at), "{\"region\":\"%s\",\"dtype\":\"%s\",\"offset\":%zu,\"shape\":[", region->id,
                   matmul_dtype_name(array->dtype),
                   (size_t)((const char *)array->data - region->data) / matmul_dtype_size(array->dtype));
    for (int axis = 0; axis < array->rank; axis++)
        at += snprintf(at, (size_t)(end - at), "%s%" PRId64, axis ? "," : "", array->shape[axis]);
    return (size_t)(stpcpy(at, "]}") - text);
}

static const struct region *holder_of(struct matmul_client *client, const struct source *source)
{
    return size_of(&source->array) > 0 ? matmul_region_holding(&client->regions, &source->array) : NULL;
}

static bool is_worth_copying(struct matmul_client *client, const struct source *source)
{
    return size_of(&source->array) >= SHARED_ARRAY_BYTES && !holder_of(client, source);
}

static bool share_operands(struct matmul_client *client, struct shared_call *call, bool has_large_result)
{
    struct source *end = call->sources + call->source_count;
    size_t needed_bytes = 0;
    for (const struct source *source = call->sources; source < end; source++)
        needed_bytes += is_worth_copying(client, source) ? region_aligned(size_of(&source->array)) : 0;
    struct region *staging = &client->regions.operands;
    bool copies = needed_bytes >= SHARED_CALL_BYTES || (needed_bytes > 0 && has_large_result);
    client->shared_total_bytes = copies ? (int64_t)needed_bytes : 0;
    if (copies && !matmul_region_prepare(client, staging, needed_bytes))
        return false;
    for (struct source *source = call->sources; source < end; source++) {
        const struct region *holder = holder_of(client, source);
        if (!holder && !(copies && staging->data && is_worth_copying(client, source)))
            continue;
        struct matmul_array array = source->array;
        if (!holder) {
            char *place = staging->data + call->copied_bytes;
            call->copies[call->copy_count++] = plain_copy(place, array.data, size_of(&array));
            call->copied_bytes += region_aligned(size_of(&array));
            array.data = place;
        }
        source->header_bytes = describe_view(source->header, holder ? holder : staging, &array);
        source->data_bytes = 0;
        call->has_views = true;
    }
    return true;
}

/* The daemon refuses an out that overlaps an operand, other than by being c. */
static bool overlaps_an_operand(const struct exchange *exchange, const struct matmul_array *out)
{
    for (int i = 0; i < exchange->part_count; i++) {
        const struct matmul_array *array = &exchange->parts[i].array;
        if ((uintptr_t)array->data < (uintptr_t)out->data + size_of(out) &&
            (uintptr_t)out->data < (uintptr_t)array->data + size_of(array) &&
            !(exchange->parts[i].is_addend && array->data == out->data && matmul_arrays_match(array, out)))
            return true;
    }
    return false;
}

/* Leaves call->staged NULL if the result is better sent in the body. */
static bool stage_result(struct matmul_client *client, struct shared_call *call, const struct matmul_array *out,
                         size_t size_bytes)
{
    struct region *region = &client->regions.result;
    call->staged = NULL;
    *call->out_option = '\0';
    if (out && size_bytes < SHARED_ARRAY_BYTES)
        return true;
    if (!matmul_region_prepare(client, region, size_bytes < SHARED_ARRAY_BYTES ? SHARED_ARRAY_BYTES : size_bytes))
        return false;
    if (!region->data) {
        client->regions.result_bytes = 0;
        return true;
    }
    call->staged = region->data;
    call->has_views = true;
    if (!out) {
        snprintf(call->out_option, ARRAY_HEADER_BYTES, "out={\"region\":\"%s\"}", region->id);
        return true;
    }
    struct matmul_array place = *out;
    place.data = region->data;
    describe_view(stpcpy(call->out_option, "out="), region, &place);
    return true;
}

static bool share_result(struct matmul_client *client, struct shared_call *call, const struct destination *destination,
                         bool has_large_result)
{
    const struct matmul_array *out = destination->out;
    const struct region *holder =
        out && !overlaps_an_operand(&call->exchange, out) ? matmul_region_holding(&client->regions, out) : NULL;
    /* Only the daemon knows a result's size, which may change with a stored operand. So the last one's is tried. */
    if (!holder)
        return !(out || destination->is_npy_body) || !(call->has_views || has_large_result) ||
               stage_result(client, call, out, out ? size_of(out) : client->regions.result_bytes);
    describe_view(stpcpy(call->out_option, "out="), holder, out);
    call->has_views = true;
    return true;
}

static struct matmul_array read_description(const struct matmul_client *client, const char *text)
{
    cJSON *description = cJSON_Parse(text);
    const cJSON *shape = cJSON_GetObjectItemCaseSensitive(description, "shape");
    struct matmul_array result = {matmul_dtype_named(client->headers.dtype), cJSON_GetArraySize(shape), {0}, NULL};
    for (int axis = 0; axis < result.rank && axis < MATMUL_MAX_AXES; axis++)
        result.shape[axis] = (int64_t)cJSON_GetArrayItem(shape, axis)->valuedouble;
    cJSON_Delete(description);
    return result;
}

/* Puts a .npy header in place of the reply's description, and returns the room for the data behind it. */
static char *begin_npy_body(struct matmul_client *client, struct matmul_reply *reply)
{
    const struct matmul_array result = read_description(client, reply->body);
    size_t data_bytes;
    matmul_reply_free(reply);
    if (!matmul_array_size(&result, &data_bytes) || data_bytes > client->regions.result.size_bytes) {
        matmul_client_note_error(client, "bad_reply", "the reply does not describe the result");
    } else if (!(reply->body = matmul_body_allocate(ARRAY_HEADER_BYTES + data_bytes + 1))) {
        matmul_client_note_error(client, "out_of_memory", "out of memory");
    } else {
        client->regions.result_bytes = data_bytes;
        reply->body_bytes = matmul_array_write_header(&result, reply->body) + data_bytes;
        reply->body[reply->body_bytes] = '\0';
        strcpy(client->headers.content_type, NPY_CONTENT_TYPE);
        return reply->body + reply->body_bytes - data_bytes;
    }
    return NULL;
}

static bool collect_result(struct matmul_client *client, const void *staged, const struct matmul_array *out,
                           struct matmul_reply *reply)
{
    void *to = out ? (void *)out->data : begin_npy_body(client, reply);
    const struct copy copy = plain_copy(to, staged, out ? size_of(out) : client->regions.result_bytes);
    if (to)
        matmul_copy_all(&copy, 1);
    return to;
}

static bool send_shared(struct matmul_client *client, struct shared_call *call, const struct matmul_array *out,
                        struct matmul_reply *reply)
{
    matmul_copy_all(call->copies, call->copy_count);
    int64_t sent_bytes = client->shared_sent_bytes = client->shared_total_bytes = (int64_t)call->copied_bytes;
    if (sent_bytes > 0 && client->progress && !client->progress(client->progress_context, sent_bytes, sent_bytes, 0, 0))
        return client_fail(client, "aborted", "the progress function stopped the call");
    /* A region grows by a quarter at least, so appends cannot outrun it for long. */
    for (;;) {
        struct exchange exchange = call->exchange;
        exchange.options[EXCHANGE_OPTION_LISTS - 1] =
            (const char *[]){*call->out_option ? call->out_option : NULL, NULL};
        /* The first job might still be writing to out, which may also be c. */
        exchange.is_repeatable &= !*call->out_option;
        if (matmul_transport_exchange(client, &exchange, reply))
            return !call->staged || collect_result(client, call->staged, out, reply);
        if (out || !call->staged || client->needed_bytes <= client->regions.result.size_bytes)
            break;
        if (!stage_result(client, call, NULL, client->needed_bytes))
            return false;
    }
    /* With no reply from the daemon itself, the job may still be writing. */
    if (client->error.status == 0 || strcmp(client->error.code, "bad_reply") == 0)
        matmul_region_close(&client->regions.result);
    return false;
}

static bool copy_sources(struct matmul_client *client, struct shared_call *call)
{
    struct source **given = call->exchange.body ? &call->exchange.body : &call->exchange.parts;
    call->source_count = call->exchange.body ? 1 : call->exchange.part_count;
    call->sources = calloc((size_t)call->source_count + 1, sizeof *call->sources);
    call->copies = calloc((size_t)call->source_count + 1, sizeof *call->copies);
    if (!call->sources || !call->copies)
        return client_fail(client, "out_of_memory", "out of memory");
    for (int i = 0; i < call->source_count; i++)
        call->sources[i] = (*given)[i];
    *given = call->sources;
    return true;
}

bool matmul_sharing_exchange(struct matmul_client *client, const struct exchange *exchange,
                             const struct destination *destination, struct matmul_reply *reply)
{
    *reply = (struct matmul_reply){0};
    char out_option[sizeof "out=" + ARRAY_HEADER_BYTES] = "";
    struct shared_call call = {.exchange = *exchange, .out_option = out_option};
    bool has_large_result =
        (destination->out ? (double)size_of(destination->out) : destination->expected_bytes) >= SHARED_CALL_BYTES;
    bool succeeded = copy_sources(client, &call) && share_operands(client, &call, has_large_result) &&
                     share_result(client, &call, destination, has_large_result) &&
                     (!call.has_views || send_shared(client, &call, destination->out, reply));
    client->shared_sent_bytes = client->shared_total_bytes = 0;
    free(call.sources);
    free(call.copies);
    matmul_region_rest(&client->regions.operands);
    matmul_region_rest(&client->regions.result);
    /* The daemon may have restarted meanwhile, or a balancer may have chosen another daemon. And regions that
       are larger than this call needs may have left too little memory. */
    bool needs_http =
        succeeded ? !call.has_views : client->error.status == 404 || (call.has_views && client->error.status == 413);
    return needs_http ? matmul_transport_exchange(client, exchange, reply) : succeeded;
}
