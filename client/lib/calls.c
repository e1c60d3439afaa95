/* The daemon's routes as functions. */
#include <cjson/cJSON.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "computation.h"
#include "copy.h"
#include "sharing.h"

static bool wants_one_array(const struct computation *computation)
{
    return !computation->has_format && !computation->has_indices;
}

static bool send_computation(struct matmul_client *client, const struct computation *computation, bool is_async,
                             const struct matmul_array *out, struct matmul_reply *reply)
{
    const char *own[] = {is_async ? "async=true" : "async=false", computation->has_format ? NULL : "format=npy", NULL};
    struct exchange exchange = {.method = "POST",
                                .route = computation->route,
                                .options = {computation->options, own},
                                .is_repeatable = !is_async && !computation->stores};
    *(computation->is_whole_body ? &exchange.body : &exchange.parts) = computation->parts;
    exchange.part_count = computation->is_whole_body ? 0 : computation->part_count;
    struct destination destination = {0};
    if (!computation->may_be_dry)
        destination = (struct destination){out, wants_one_array(computation), computation->expected_bytes};
    /* A job outlasts the call, after which its caller may change the operands. */
    return is_async ? matmul_transport_exchange(client, &exchange, reply)
                    : matmul_sharing_exchange(client, &exchange, &destination, reply);
}

/* Read digit by digit, since strtod() would follow the calling program's locale. */
static double timing_ms(const char *timings, const char *phase)
{
    const char *at = strstr(timings, phase);
    double value = 0, scale = 1;
    bool in_fraction = false;
    for (at = at ? at + strlen(phase) : ""; (*at >= '0' && *at <= '9') || *at == '.'; at++) {
        if (*at != '.') {
            value = 10 * value + (*at - '0');
            scale *= in_fraction ? 10 : 1;
        }
        in_fraction |= *at == '.';
    }
    return value / scale;
}

static bool read_arrays(struct matmul_client *client, struct matmul_reply *reply)
{
    const char *at = reply->body, *end = at + reply->body_bytes;
    if (!matmul_array_read(&at, end, &reply->result) || (at < end && !matmul_array_read(&at, end, &reply->indices)))
        return client_fail(client, "bad_reply", "the reply is not a whole .npy file");
    if ((uintptr_t)reply->indices.data % sizeof(int64_t) == 0)
        return true;

    /* After values narrower than they are, the indices may not be aligned. An aligned copy goes behind the body. */
    ptrdiff_t result_at = (const char *)reply->result.data - reply->body,
              indices_at = (const char *)reply->indices.data - reply->body;
    size_t indices_bytes = reply->body_bytes - (size_t)indices_at,
           copy_at = (reply->body_bytes / sizeof(int64_t) + 1) * sizeof(int64_t);
    char *body = realloc(reply->body, copy_at + indices_bytes);
    if (!body)
        return client_fail(client, "out_of_memory", "out of memory");
    reply->body = body;
    reply->result.data = body + result_at;
    reply->indices.data = memcpy(body + copy_at, body + indices_at, indices_bytes);
    return true;
}

static bool read_result(struct matmul_client *client, struct matmul_reply *reply)
{
    const struct reply_headers *headers = &client->headers;
    const char *timings = headers->timings;
    reply->device = (int)strtol(headers->device, NULL, 10);
    snprintf(reply->kernel, sizeof reply->kernel, "%s", headers->kernel);
    reply->queue_ms = timing_ms(timings, "queue;dur=");
    reply->compile_ms = timing_ms(timings, "compile;dur=");
    reply->kernel_ms = timing_ms(timings, "kernel;dur=");
    reply->total_ms = timing_ms(timings, "total;dur=");
    if (!*headers->dtype)
        matmul_client_note_error(client, "bad_reply", "%s answered with no result: %.200s", client->url, reply->body);
    else if (strcmp(headers->content_type, NPY_CONTENT_TYPE) != 0 || read_arrays(client, reply))
        return true;
    matmul_reply_free(reply);
    return false;
}

static bool check_out(struct matmul_client *client, const struct computation *computation,
                      const struct matmul_array *out)
{
    size_t size_bytes;
    if (!matmul_array_size(out, &size_bytes) || (size_bytes > 0 && !out->data))
        return client_fail(client, "usage", "out needs a dtype, at most %d extents of zero or more, and data",
                           MATMUL_MAX_AXES);
    return wants_one_array(computation) ||
           client_fail(client, "usage", "out cannot be used with format, store or top_k");
}

/* For a result that came in the body. */
static bool move_to_out(struct matmul_client *client, const struct matmul_array *result, const struct matmul_array *out)
{
    size_t size_bytes;
    if (!matmul_arrays_match(result, out) || !matmul_array_size(out, &size_bytes))
        return client_fail(client, result->dtype == out->dtype ? "shape_mismatch" : "bad_request",
                           "out must have the %s of the result", result->dtype == out->dtype ? "shape" : "dtype");
    const struct copy copy = plain_copy((void *)out->data, result->data, size_bytes);
    matmul_copy_all(&copy, 1);
    return true;
}

/* Frees the computation, which is only looked at if it was made. */
static bool compute(struct matmul_client *client, bool is_made, struct computation *computation,
                    const struct matmul_array *out, struct matmul_reply *reply)
{
    *reply = (struct matmul_reply){0};
    bool is_computed = is_made && (!out || check_out(client, computation, out)) &&
                       send_computation(client, computation, false, out, reply) && read_result(client, reply);
    free(computation->parts);
    if (!is_computed || !out)
        return is_computed;
    if (reply->result.data && !move_to_out(client, &reply->result, out)) {
        matmul_reply_free(reply);
        return false;
    }
    reply->result = *out;
    return true;
}

bool matmul_compute_into(struct matmul_client *client, const struct matmul_call *call, const struct matmul_array *out,
                         struct matmul_reply *reply)
{
    struct computation computation;
    return compute(client, matmul_computation_of_call(client, call, &computation), &computation, out, reply);
}

bool matmul_compute(struct matmul_client *client, const struct matmul_call *call, struct matmul_reply *reply)
{
    return matmul_compute_into(client, call, NULL, reply);
}

bool matmul_compute_einsum(struct matmul_client *client, const struct matmul_einsum *einsum,
                           const struct matmul_array *out, struct matmul_reply *reply)
{
    struct computation computation;
    return compute(client, matmul_computation_of_einsum(client, einsum, &computation), &computation, out, reply);
}

bool matmul_compute_steps(struct matmul_client *client, const struct matmul_steps *steps,
                          const struct matmul_array *out, struct matmul_reply *reply)
{
    struct computation computation;
    return compute(client, matmul_computation_of_steps(client, steps, &computation), &computation, out, reply);
}

static bool exchange_for_status(struct matmul_client *client, const struct exchange *exchange)
{
    struct matmul_reply reply;
    bool succeeded = matmul_sharing_exchange(client, exchange, &(struct destination){0}, &reply);
    matmul_reply_free(&reply);
    return succeeded;
}

static bool send_matrix(struct matmul_client *client, struct exchange exchange, const struct matmul_operand *matrix,
                        struct matmul_reply *reply)
{
    struct source body;
    exchange.body = &body;
    *reply = (struct matmul_reply){0};
    if (matrix->name)
        return client_fail(client, "usage", "a matrix to store needs an array or a file");
    return matmul_source_open(client, matrix, "the matrix", &body) &&
           matmul_sharing_exchange(client, &exchange, &(struct destination){0}, reply);
}

bool matmul_put(struct matmul_client *client, const char *name, const struct matmul_operand *matrix,
                const char *const *options)
{
    const struct exchange exchange = {.method = "PUT", .route = "/v1/matrices/%s", .name = name, .options = {options}};
    struct matmul_reply reply;
    bool succeeded = send_matrix(client, exchange, matrix, &reply);
    matmul_reply_free(&reply);
    return succeeded;
}

bool matmul_append(struct matmul_client *client, const char *name, const struct matmul_operand *rows,
                   const char *const *options, int64_t *first_row)
{
    const struct exchange exchange = {
        .method = "POST", .route = "/v1/matrices/%s/rows", .name = name, .options = {options}};
    struct matmul_reply reply;
    if (!send_matrix(client, exchange, rows, &reply))
        return false;
    cJSON *matrix = cJSON_Parse(reply.body);
    double row = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(matrix, "first_row"));
    cJSON_Delete(matrix);
    matmul_reply_free(&reply);
    if (!(row >= 0 && row < 0x1p63))
        return client_fail(client, "bad_reply", "the reply does not give first_row");
    if (first_row)
        *first_row = (int64_t)row;
    return true;
}

const char *matmul_etag(const struct matmul_client *client)
{
    return client->headers.etag;
}

bool matmul_get(struct matmul_client *client, const char *name, const char *const *options, struct matmul_reply *reply)
{
    return matmul_transport_exchange(
               client,
               &(struct exchange){.method = "GET", .route = "/v1/matrices/%s", .name = name, .options = {options}},
               reply) &&
           read_result(client, reply);
}

bool matmul_delete(struct matmul_client *client, const char *name)
{
    return matmul_delete_if(client, name, NULL);
}

bool matmul_delete_if(struct matmul_client *client, const char *name, const char *const *options)
{
    return exchange_for_status(
        client, &(struct exchange){.method = "DELETE", .route = "/v1/matrices/%s", .name = name, .options = {options}});
}

bool matmul_list_matrices(struct matmul_client *client, struct matmul_reply *reply)
{
    return matmul_transport_exchange(client, &(struct exchange){.method = "GET", .route = "/v1/matrices"}, reply);
}

bool matmul_list_devices(struct matmul_client *client, struct matmul_reply *reply)
{
    return matmul_transport_exchange(client, &(struct exchange){.method = "GET", .route = "/v1/devices"}, reply);
}

/* Frees the reply. */
static bool take_field(struct matmul_client *client, struct matmul_reply *reply, const char *key,
                       char text[MATMUL_JOB_ID_BYTES])
{
    cJSON *job = cJSON_Parse(reply->body);
    const char *value = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(job, key));
    bool fits = value && snprintf(text, MATMUL_JOB_ID_BYTES, "%s", value) < MATMUL_JOB_ID_BYTES;
    cJSON_Delete(job);
    matmul_reply_free(reply);
    return fits || client_fail(client, "bad_reply", "the reply does not give the job's %s", key);
}

/* As compute(). */
static bool submit(struct matmul_client *client, bool is_made, struct computation *computation,
                   char id[MATMUL_JOB_ID_BYTES])
{
    struct matmul_reply reply;
    bool is_sent = is_made && send_computation(client, computation, true, NULL, &reply);
    free(computation->parts);
    return is_sent && take_field(client, &reply, "id", id);
}

bool matmul_job_submit(struct matmul_client *client, const struct matmul_call *call, char id[MATMUL_JOB_ID_BYTES])
{
    struct computation computation;
    return submit(client, matmul_computation_of_call(client, call, &computation), &computation, id);
}

bool matmul_job_submit_einsum(struct matmul_client *client, const struct matmul_einsum *einsum,
                              char id[MATMUL_JOB_ID_BYTES])
{
    struct computation computation;
    return submit(client, matmul_computation_of_einsum(client, einsum, &computation), &computation, id);
}

bool matmul_job_submit_steps(struct matmul_client *client, const struct matmul_steps *steps,
                             char id[MATMUL_JOB_ID_BYTES])
{
    struct computation computation;
    return submit(client, matmul_computation_of_steps(client, steps, &computation), &computation, id);
}

const char *matmul_job_state_name(enum matmul_job_state state)
{
    static const char *const names[] = {"queued", "running", "done", "failed", "cancelled"};
    return state <= MATMUL_CANCELLED ? names[state] : NULL;
}

bool matmul_job_wait(struct matmul_client *client, const char *id, int wait_ms, enum matmul_job_state *state)
{
    char option[32], name[MATMUL_JOB_ID_BYTES];
    snprintf(option, sizeof option, "wait_ms=%d", wait_ms);
    struct matmul_reply reply;
    const struct exchange exchange = {
        .method = "GET", .route = "/v1/jobs/%s", .name = id, .options = {(const char *[]){option, NULL}}};
    if (!matmul_transport_exchange(client, &exchange, &reply) || !take_field(client, &reply, "state", name))
        return false;
    for (*state = MATMUL_QUEUED; *state <= MATMUL_CANCELLED; ++*state)
        if (strcmp(name, matmul_job_state_name(*state)) == 0)
            return true;
    return client_fail(client, "bad_reply", "the job's state is '%s'", name);
}

bool matmul_job_result(struct matmul_client *client, const char *id, struct matmul_reply *reply)
{
    return matmul_transport_exchange(
               client, &(struct exchange){.method = "GET", .route = "/v1/jobs/%s/result", .name = id}, reply) &&
           read_result(client, reply);
}

bool matmul_job_delete(struct matmul_client *client, const char *id)
{
    return exchange_for_status(client, &(struct exchange){.method = "DELETE", .route = "/v1/jobs/%s", .name = id});
}
