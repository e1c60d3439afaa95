#include "sharing.h"

#include <cjson/cJSON.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bodies.h"
#include "copy.h"
#include "regions.h"

/* A smaller call gains too little to pay for its regions. */
enum { SHARED_CALL_BYTES = 1 << 20 };

/* The caller's exchange, with views of regions in place of its arrays. */
struct shared_call {
    struct exchange exchange; /* with its own copy of the parts */
    struct copy *copies;      /* that fill the staging region: one for each part, and empty where none is needed */
    size_t copied_bytes;
    bool has_views;
    bool stages_result; /* it arrives in client->for_result, and is copied from there */
    char out_option[sizeof "out=" + ARRAY_HEADER_BYTES]; /* empty for a result that comes in the body */
};

static size_t size_of(const struct matmul_array *array)
{
    size_t size_bytes;
    return matmul_array_size(array, &size_bytes) ? size_bytes : 0;
}

/* As the JSON operand that names the array within the region. Returns its length. */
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

/* Arrays that lie in a region are named where they are. The others are staged if the call is large. */
static bool share_operands(struct matmul_client *client, struct shared_call *call, bool has_large_result)
{
    struct source *parts = call->exchange.parts;
    size_t needed_bytes = 0;
    for (int i = 0; i < call->exchange.part_count; i++)
        needed_bytes += matmul_region_holding(client, &parts[i].array) ? 0 : region_aligned(size_of(&parts[i].array));
    struct region *staging = &client->for_operands;
    bool stages = needed_bytes >= SHARED_CALL_BYTES || (needed_bytes > 0 && has_large_result);
    client->shared_total_bytes = stages ? (int64_t)needed_bytes : 0;
    if (stages && !matmul_region_prepare(client, staging, needed_bytes))
        return false;
    for (int i = 0; i < call->exchange.part_count; i++) {
        struct matmul_array array = parts[i].array;
        const struct region *holder = matmul_region_holding(client, &array);
        /* An allocation that the daemon ended just now was not counted above, and may not fit. */
        bool fits = stages && call->copied_bytes + size_of(&array) <= staging->size_bytes;
        if (size_of(&array) == 0 || !(holder || fits))
            continue;
        /* A matrix that is given twice is staged once, so that the daemon knows a product with its own transpose. */
        if (call->copies[0].to && array.data == parts[0].array.data && size_of(&array) == size_of(&parts[0].array)) {
            array.data = call->copies[0].to;
        } else if (!holder) {
            call->copies[i] = plain_copy(staging->data + call->copied_bytes, array.data, size_of(&array));
            call->copied_bytes += region_aligned(size_of(&array));
            array.data = call->copies[i].to;
        }
        parts[i].header_bytes = describe_view(parts[i].header, holder ? holder : staging, &array);
        parts[i].data_bytes = 0;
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

/* If the daemon has no region to give, the result comes in the body. */
static bool stage_result(struct matmul_client *client, struct shared_call *call, size_t size_bytes)
{
    struct region *region = &client->for_result;
    if (!matmul_region_prepare(client, region, size_bytes))
        return false;
    call->stages_result = region->data;
    call->has_views |= call->stages_result;
    *call->out_option = '\0';
    if (region->data && call->exchange.out) {
        struct matmul_array place = *call->exchange.out;
        place.data = region->data;
        describe_view(stpcpy(call->out_option, "out="), region, &place);
    } else if (region->data) {
        snprintf(call->out_option, ARRAY_HEADER_BYTES, "out={\"region\":\"%s\"}", region->id);
    }
    return true;
}

static bool share_result(struct matmul_client *client, struct shared_call *call, bool has_large_result)
{
    const struct matmul_array *out = call->exchange.out;
    const struct region *holder =
        out && !overlaps_an_operand(&call->exchange, out) ? matmul_region_holding(client, out) : NULL;
    if (holder) {
        describe_view(stpcpy(call->out_option, "out="), holder, out);
        call->has_views = true;
        return true;
    }
    /* Without out, only the daemon knows the result's size. It is offered the region as it is, and asks for more. */
    bool stages = (out ? size_of(out) > 0 : call->exchange.wants_npy) && (call->has_views || has_large_result);
    return !stages || stage_result(client, call, out ? size_of(out) : 0);
}

/* Replaces the reply's description of the staged result with the .npy file that HTTP would have brought. */
static bool collect_as_npy(struct matmul_client *client, struct matmul_reply *reply)
{
    cJSON *description = cJSON_Parse(reply->body);
    const cJSON *shape = json_member(description, "shape");
    struct matmul_array result = {matmul_dtype_named(client->headers.dtype), cJSON_GetArraySize(shape), {0}, NULL};
    for (int axis = 0; axis < result.rank && axis < MATMUL_MAX_AXES; axis++)
        result.shape[axis] = (int64_t)cJSON_GetArrayItem(shape, axis)->valuedouble;
    cJSON_Delete(description);
    matmul_reply_free(reply);
    size_t data_bytes;
    if (!matmul_array_size(&result, &data_bytes) || data_bytes > client->for_result.size_bytes)
        return client_fail(client, "bad_reply", "the reply does not describe the result");
    if (!(reply->body = matmul_body_allocate(ARRAY_HEADER_BYTES + data_bytes + 1)))
        return client_out_of_memory(client);
    size_t header_bytes = matmul_array_write_header(&result, reply->body);
    matmul_copy(reply->body + header_bytes, client->for_result.data, data_bytes);
    reply->body_bytes = header_bytes + data_bytes;
    reply->body[reply->body_bytes] = '\0';
    strcpy(client->headers.content_type, NPY_CONTENT_TYPE);
    return true;
}

static bool send_shared(struct matmul_client *client, struct shared_call *call, struct matmul_reply *reply)
{
    const struct matmul_array *out = call->exchange.out;
    matmul_copy_all(call->copies, call->exchange.part_count);
    int64_t sent_bytes = client->shared_sent_bytes = client->shared_total_bytes = (int64_t)call->copied_bytes;
    if (sent_bytes > 0 && client->progress && !client->progress(client->progress_context, sent_bytes, sent_bytes, 0, 0))
        return client_fail(client, "aborted", "the progress function stopped the call");
    /* Appends to a stored operand may enlarge the result between tries, but the region soon outgrows them. */
    for (;;) {
        struct exchange exchange = call->exchange;
        exchange.options[EXCHANGE_OPTION_LISTS - 1] =
            (const char *[]){*call->out_option ? call->out_option : NULL, NULL};
        /* If its reply were lost, the first job might still be writing to out, which may also be c. */
        exchange.is_repeatable &= !*call->out_option;
        if (matmul_transport_exchange(client, &exchange, reply))
            break;
        bool needs_more_room = !out && call->stages_result && client->needed_bytes > client->for_result.size_bytes;
        if (!needs_more_room || !stage_result(client, call, client->needed_bytes))
            return false;
    }
    if (call->stages_result && out)
        matmul_copy((void *)out->data, client->for_result.data, size_of(out));
    return !call->stages_result || out || collect_as_npy(client, reply);
}

bool matmul_sharing_exchange(struct matmul_client *client, const struct exchange *exchange, struct matmul_reply *reply)
{
    *reply = (struct matmul_reply){0};
    struct source *parts = calloc((size_t)exchange->part_count, sizeof *parts);
    struct copy *copies = calloc((size_t)exchange->part_count, sizeof *copies);
    struct shared_call call = {*exchange, .copies = copies};
    call.exchange.parts = parts ? memcpy(parts, exchange->parts, (size_t)exchange->part_count * sizeof *parts) : NULL;
    bool has_large_result =
        (exchange->out ? (double)size_of(exchange->out) : exchange->expected_bytes) >= SHARED_CALL_BYTES;
    bool succeeded = ((parts && copies) || client_out_of_memory(client)) &&
                     share_operands(client, &call, has_large_result) && share_result(client, &call, has_large_result) &&
                     (!call.has_views || send_shared(client, &call, reply));
    client->shared_sent_bytes = client->shared_total_bytes = 0;
    free(parts);
    free(copies);
    /* With no reply from the daemon itself, the job may still be writing. After a 413, regions that an earlier call
       made large may be what leaves too little memory. */
    int status = client->error.status;
    if (!succeeded && (status == 0 || status == 413 || strcmp(client->error.code, "bad_reply") == 0)) {
        matmul_region_close(&client->for_operands);
        matmul_region_close(&client->for_result);
    }
    matmul_region_rest(&client->for_operands);
    matmul_region_rest(&client->for_result);
    /* A 404 may be for a region: the daemon may have restarted, or a balancer may have chosen another. */
    bool needs_http = succeeded ? !call.has_views : call.has_views && (status == 404 || status == 413);
    return needs_http ? matmul_transport_exchange(client, exchange, reply) : succeeded;
}
