/* Products, sums and einsums: from a decoded body to a job, and from a finished job to its reply. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/number.h"
#include "http/respond.h"
#include "http/routes.h"

static bool is_inference(const struct exchange *exchange)
{
    return exchange->route->goal == DECODE_INFERENCE;
}

/* Three decimals, as printf would give them in five times the time. */
static char *print_duration(char *at, double duration_ms)
{
    int64_t duration_us = llround(fmax(duration_ms, 0) * 1e3);
    at = number_print_integer(at, duration_us / 1000);
    *at++ = '.';
    for (int unit = 100; unit > 0; unit /= 10)
        *at++ = (char)('0' + duration_us / unit % 10);
    return at;
}

static void add_timing_header(struct exchange *exchange, const struct outcome *outcome)
{
    char text[PHASE_COUNT * (NUMBER_INTEGER_MAX_CHARS + 24)], *at = text;
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        at = stpcpy(stpcpy(stpcpy(at, phase > 0 ? ", " : ""), phase_name(phase)), ";dur=");
        at = print_duration(at, outcome->timings_ms[phase]);
    }
    *at = 0;
    respond_header(exchange, "Server-Timing", text);
}

static void add_integer_header(struct exchange *exchange, const char *name, int64_t value)
{
    char text[NUMBER_INTEGER_MAX_CHARS + 1];
    *number_print_integer(text, value) = 0;
    respond_header(exchange, name, text);
}

void add_shape_headers(struct exchange *exchange, const struct view *view)
{
    /* libmicrohttpd refuses an empty value, and HTTP drops the space that stands for a scalar's. */
    char text[VIEW_MAX_AXES * (NUMBER_INTEGER_MAX_CHARS + 1) + 1] = " ", *at = text;
    for (int axis = 0; axis < view->rank; axis++)
        at = number_print_integer(stpcpy(at, axis > 0 ? "," : ""), view->shape[axis]);
    respond_header(exchange, "Matmul-Shape", text);
    respond_header(exchange, "Matmul-Dtype", dtype_name(view->dtype));
}

struct allocator *reply_allocator(const struct exchange *exchange, const struct view *view, enum format format)
{
    return reply_is_quick(view, format) ? &heap_allocator : engine_allocator(exchange->service->engine);
}

static void render(struct exchange *exchange)
{
    const struct outcome *outcome = job_outcome(exchange->job);
    struct blob *space = job_take_reply_space(exchange->job);
    struct allocator *allocator = reply_allocator(exchange, &outcome->result, outcome->format);
    int64_t inference_bytes = -1;
    if (is_inference(exchange)
            ? !inference_render(outcome, &exchange->inference, space, allocator, &exchange->body, &inference_bytes,
                                &exchange->error)
            : !reply_render(outcome, outcome->format, space, allocator, &exchange->body, &exchange->error)) {
        respond_error(exchange);
        return;
    }
    respond(exchange, MHD_HTTP_OK);
    add_timing_header(exchange, outcome);
    add_shape_headers(exchange, &outcome->result);
    add_integer_header(exchange, "Matmul-Device", outcome->device_id);
    respond_header(exchange, "Matmul-Kernel", family_name(outcome->family));
    respond_header(exchange, "Matmul-Recipe", outcome->recipe);
    if (inference_bytes >= 0)
        add_integer_header(exchange, INFERENCE_LENGTH_HEADER, inference_bytes);
}

void reply_with_result(struct exchange *exchange)
{
    if (job_state(exchange->job) != JOB_DONE) {
        exchange->error = *job_error(exchange->job);
        respond_error(exchange);
        return;
    }
    const struct outcome *outcome = job_outcome(exchange->job);
    exchange_offload(exchange, reply_is_quick(&outcome->result, outcome->format), render, NULL);
}

static void follow_job(struct exchange *exchange)
{
    if (!exchange->request.async) {
        exchange->owns_job = true;
        exchange_await_job(exchange, INFINITY, reply_with_result);
        return;
    }
    char location[sizeof "/v1/jobs/" + JOB_ID_LENGTH];
    stpcpy(stpcpy(location, "/v1/jobs/"), job_id(exchange->job));
    respond_with_job(exchange, MHD_HTTP_ACCEPTED);
    respond_header(exchange, MHD_HTTP_HEADER_LOCATION, location);
}

static void submit(struct exchange *exchange)
{
    struct submission submission = {.request = &exchange->request,
                                    .began_ms = exchange->began_ms,
                                    .receive_ms = clock_now_ms() - exchange->began_ms,
                                    .reply_space_bytes = reply_space_bytes};
    exchange->job = engine_submit(exchange->service->engine, &submission, &exchange->error);
    if (!exchange->job)
        respond_error(exchange);
}

void finish_decoding(struct exchange *exchange)
{
    struct request request;
    if (decoder_finish(exchange->decoder, &request, &exchange->error))
        exchange->request = request;
    else
        respond_error(exchange);
    if (!exchange->status && is_inference(exchange))
        exchange->inference = *decoder_inference_call(exchange->decoder);
    if (!exchange->status)
        exchange->arrays = decoder_take_arrays(exchange->decoder);
    decoder_destroy(exchange->decoder);
    exchange->decoder = NULL;
}

static void lower(struct exchange *exchange)
{
    if (!request_lower(&exchange->request, &exchange->error))
        respond_error(exchange);
}

static void describe_result(struct exchange *exchange)
{
    const struct graph *graph = &exchange->request.graph;
    const struct view *result = &graph->values[graph_last_step(graph)->result].view;
    struct writer writer = {.allocator = &heap_allocator};
    write_object_start(&writer, NULL);
    write_shape(&writer, "shape", result);
    write_string(&writer, "dtype", dtype_name(result->dtype));
    write_boolean(&writer, "has_indices", graph_last_step(graph)->indices != NO_VALUE);
    write_object_end(&writer);
    respond_json(exchange, MHD_HTTP_OK, &writer);
    add_shape_headers(exchange, result);
    /* The caller's next request may need its regions evicted. */
    request_release(&exchange->request);
}

static void submit_where_fit(struct exchange *exchange)
{
    if (exchange->request.is_dry_run)
        describe_result(exchange);
    else
        exchange_offload(exchange, engine_submit_is_quick(&exchange->request), submit, follow_job);
}

static void lower_where_fit(struct exchange *exchange)
{
    exchange_offload(exchange, graph_lower_is_quick(&exchange->request.graph), lower, submit_where_fit);
}

void route_compute(struct exchange *exchange)
{
    exchange_offload(exchange, decoder_finish_is_quick(exchange->decoder), finish_decoding, lower_where_fit);
}
