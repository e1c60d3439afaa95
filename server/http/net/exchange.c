#include "http/net/exchange.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text_file.h"

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->library, MHD_HEADER_KIND, name);
}

struct header_list {
    const char *name;
    char *text;
    size_t length;
};

static enum MHD_Result join_line(void *context, enum MHD_ValueKind kind, const char *name, const char *value)
{
    (void)kind;
    struct header_list *list = context;
    if (strcasecmp(name, list->name) == 0)
        list->length += (size_t)snprintf(list->text + list->length, HEADER_LIST_MAX + 1 - list->length, "%s%s",
                                         list->length > 0 ? ", " : "", value);
    return list->length < HEADER_LIST_MAX ? MHD_YES : MHD_NO;
}

const char *exchange_header_list(const struct exchange *exchange, const char *name, char list[HEADER_LIST_MAX + 1])
{
    if (!exchange_header(exchange, name))
        return NULL;
    *list = '\0';
    MHD_get_connection_values(exchange->library, MHD_HEADER_KIND, join_line, &(struct header_list){name, list, 0});
    return strlen(list) < HEADER_LIST_MAX ? text_trim(list) : list;
}

void exchange_drop_decoder(struct exchange *exchange)
{
    decoder_destroy(exchange->decoder);
    exchange->decoder = NULL;
}

void exchange_drop_reply(struct exchange *exchange)
{
    if (exchange->response)
        MHD_destroy_response(exchange->response);
    exchange->response = NULL;
    reply_body_release(&exchange->body);
}

static void run_step(struct exchange *exchange, exchange_step *step)
{
    /* A step that succeeds may have handed the exchange to a worker, so nothing is written then. */
    if (!step(exchange))
        exchange->has_failed = true;
}

static void take_next_step(void *context)
{
    struct exchange *exchange = context;
    exchange->is_waiting = exchange->is_watching = false;
    if (!exchange->has_failed && exchange->next_step)
        run_step(exchange, exchange->next_step);
    if (!exchange->is_waiting)
        exchange->resume(exchange);
}

static void return_to_loop(void *context)
{
    struct exchange *exchange = context;
    loop_post(exchange->loop, &exchange->errand, take_next_step, exchange);
}

static void work_then_return(void *context)
{
    struct exchange *exchange = context;
    run_step(exchange, exchange->work);
    return_to_loop(exchange);
}

bool exchange_offload(struct exchange *exchange, bool is_quick, exchange_step *work, exchange_step *next)
{
    if (is_quick)
        return work(exchange) && (!next || next(exchange));
    exchange->work = work;
    exchange->next_step = next;
    exchange->is_waiting = true;
    pool_submit_for(exchange->service->engine->workers, exchange->account.identity.caller, &exchange->errand,
                    work_then_return, exchange);
    return true;
}

bool exchange_await_job(struct exchange *exchange, double wait_ms, exchange_step *next)
{
    exchange->watcher = (struct job_watcher){.finished = return_to_loop, .context = exchange};
    if (wait_ms <= 0 || !job_watch(exchange->job, &exchange->watcher))
        return next(exchange);
    exchange->next_step = next;
    exchange->is_waiting = exchange->is_watching = true;
    exchange->wait_until_ms = clock_now_ms() + wait_ms;
    loop_sweep_by(exchange->loop, exchange->wait_until_ms);
    return true;
}

void exchange_sweep(struct exchange *exchange, double now_ms, bool caller_has_gone)
{
    if (!exchange->is_watching)
        return;
    if (!caller_has_gone && now_ms < exchange->wait_until_ms)
        loop_sweep_by(exchange->loop, exchange->wait_until_ms);
    else if (exchange->owns_job)
        job_cancel(exchange->job);
    else if (job_unwatch(exchange->job, &exchange->watcher))
        take_next_step(exchange);
}

static void record(const struct exchange *exchange, const char *loss)
{
    /* If a refusal was followed by a hang-up, as it often is, the log shows the refusal. */
    bool failed = exchange->status >= MHD_HTTP_BAD_REQUEST && (!loss || !exchange->job);
    bool lost = loss && !failed;
    struct caller *caller = exchange->account.identity.caller;
    struct log_request line = {
        .id = exchange->id,
        .peer = exchange->peer_name,
        .method = exchange->method,
        .path = exchange->path,
        .caller = caller ? caller->name : NULL,
        .trace_id = exchange->trace_id[0] ? exchange->trace_id : NULL,
        .status = lost ? STATUS_CONNECTION_LOST : exchange->status,
        .received_bytes = exchange->received_bytes,
        .sent_bytes = loss || strcmp(exchange->method, "HEAD") == 0 ? 0 : exchange->reply_bytes,
        .duration_ms = clock_now_ms() - exchange->began_ms,
        .code = failed ? error_code_name(exchange->error.code) : NULL,
        .detail = failed ? exchange->error.detail : loss,
    };
    int route = exchange->route ? (int)(exchange->route - exchange->service->routes) : ROUTE_UNMATCHED;
    struct metrics *metrics = &exchange->service->metrics;
    metrics->requests[route][line.status]++;
    histogram_observe(&metrics->durations[route], line.duration_ms);
    metrics->received_bytes += (uint64_t)line.received_bytes;
    metrics->sent_bytes += (uint64_t)line.sent_bytes;
    if (caller) {
        caller->requests++;
        if (line.status == MHD_HTTP_TOO_MANY_REQUESTS || line.status == MHD_HTTP_INSUFFICIENT_STORAGE)
            caller->refusals++;
    }
    if (exchange->service->settings.log_requests)
        log_request(&line);
}

void exchange_end(struct exchange *exchange, const char *loss)
{
    record(exchange, loss);
    exchange_drop_decoder(exchange);
    request_release(&exchange->request);
    job_release(exchange->job);
    exchange_drop_reply(exchange);
    caller_release(exchange->account.identity.caller);
    if (exchange->delays_drain)
        exchange->service->unanswered--;
}
