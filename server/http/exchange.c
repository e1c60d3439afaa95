#include "http/exchange.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "http/connection.h"
#include "http/framing.h"
#include "http/intake.h"
#include "http/respond.h"
#include "http/routes.h"

/* A refused body up to this size is read and dropped, which keeps the connection open. */
enum { KEEP_ALIVE_DISCARD_BYTES = 256 << 10 };

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->connection->library, MHD_HEADER_KIND, name);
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
                                         list->length > 0 ? ", " : "", value ? value : "");
    return list->length < HEADER_LIST_MAX ? MHD_YES : MHD_NO;
}

const char *exchange_header_list(const struct exchange *exchange, const char *name, char list[HEADER_LIST_MAX + 1])
{
    if (!exchange_header(exchange, name))
        return NULL;
    *list = '\0';
    MHD_get_connection_values(exchange->connection->library, MHD_HEADER_KIND, join_line,
                              &(struct header_list){name, list, 0});
    return list;
}

static bool is_fit_to_echo(const char *id)
{
    size_t length = 0;
    while (id[length] >= ' ' && id[length] <= '~')
        length++;
    return length > 0 && length <= REQUEST_ID_MAX && !id[length];
}

static void choose_id(struct exchange *exchange)
{
    const char *given = exchange_header(exchange, "X-Request-Id");
    if (given && is_fit_to_echo(given)) {
        memcpy(exchange->id, given, strlen(given));
        return;
    }
    uint64_t bits = random_next(&exchange->connection->loop->request_id_state);
    for (int i = 0; i < 16; i++, bits >>= 4)
        exchange->id[i] = "0123456789abcdef"[bits % 16];
}

static void drop_decoder(struct exchange *exchange)
{
    decoder_destroy(exchange->decoder);
    exchange->decoder = NULL;
}

bool exchange_begin(struct exchange *exchange, struct connection *connection, const char *method, const char *target)
{
    char authority[AUTHORITY_MAX + 1];
    const char *path = framing_split_target(target, authority);
    *exchange =
        (struct exchange){.connection = connection, .service = connection->loop->service, .began_ms = clock_now_ms()};
    memcpy(exchange->method, method, strnlen(method, sizeof exchange->method - 1));
    memcpy(exchange->path, path, strnlen(path, LOGGED_PATH_MAX));
    choose_id(exchange);
    if (!framing_read(exchange, &exchange->error)) {
        exchange->closes_connection = true;
        respond_error(exchange);
        return false;
    }
    exchange->closes_connection = !connection_claim_slot(connection) || exchange->service->draining;
    const char *host = *authority ? authority : exchange_header(exchange, MHD_HTTP_HEADER_HOST);
    if (intake_request(exchange, host, path, &exchange->error)) {
        exchange->delays_drain = !exchange->route->is_public;
        if (exchange->delays_drain)
            exchange->service->unanswered++;
        return true;
    }
    drop_decoder(exchange);
    respond_error(exchange);
    return exchange->content_length == 0 ||
           (exchange->content_length > 0 && exchange->content_length <= KEEP_ALIVE_DISCARD_BYTES &&
            exchange->error.code != ERROR_TOO_LARGE && !exchange_header(exchange, MHD_HTTP_HEADER_EXPECT));
}

bool exchange_take_body(struct exchange *exchange, const char *data, size_t size_bytes)
{
    exchange->received_bytes += (int64_t)size_bytes;
    if (exchange->status)
        return (exchange->discarded_bytes += (int64_t)size_bytes) <= DISCARD_MAX_BYTES;
    if (!intake_allows_body(exchange->route, &exchange->error) ||
        !decoder_feed(exchange->decoder, data, size_bytes, &exchange->error)) {
        drop_decoder(exchange);
        respond_error(exchange);
    }
    return true;
}

void exchange_act(struct exchange *exchange)
{
    if (!exchange->status)
        exchange->route->act(exchange);
}

static void take_next_step(void *context)
{
    struct exchange *exchange = context;
    exchange->is_waiting = exchange->is_watching = false;
    if (!exchange->status)
        exchange->next_step(exchange);
    if (!exchange->is_waiting)
        connection_resume(exchange->connection);
}

static void return_to_loop(void *context)
{
    struct exchange *exchange = context;
    loop_post(exchange->connection->loop, &exchange->errand, take_next_step, exchange);
}

static void work_then_return(void *context)
{
    struct exchange *exchange = context;
    exchange->work(exchange);
    return_to_loop(exchange);
}

void exchange_offload(struct exchange *exchange, bool is_quick, exchange_step *work, exchange_step *next)
{
    if (is_quick) {
        work(exchange);
        if (!exchange->status)
            next(exchange);
        return;
    }
    exchange->work = work;
    exchange->next_step = next;
    exchange->is_waiting = true;
    pool_submit(engine_workers(exchange->service->engine), &exchange->errand, work_then_return, exchange);
}

void exchange_await_job(struct exchange *exchange, double wait_ms, exchange_step *next)
{
    exchange->watcher = (struct job_watcher){.finished = return_to_loop, .context = exchange};
    if (wait_ms <= 0 || !job_watch(exchange->job, &exchange->watcher)) {
        next(exchange);
        return;
    }
    exchange->next_step = next;
    exchange->is_waiting = exchange->is_watching = true;
    exchange->wait_until_ms = clock_now_ms() + wait_ms;
    loop_sweep_by(exchange->connection->loop, exchange->wait_until_ms);
}

void exchange_sweep(struct exchange *exchange, double now_ms, bool caller_has_gone)
{
    if (!exchange->is_watching)
        return;
    if (!caller_has_gone && now_ms < exchange->wait_until_ms)
        loop_sweep_by(exchange->connection->loop, exchange->wait_until_ms);
    else if (exchange->owns_job)
        job_cancel(exchange->job);
    else if (job_unwatch(exchange->job, &exchange->watcher))
        take_next_step(exchange);
}

static void record(const struct exchange *exchange, const char *loss)
{
    /* A refusal says more than the hang-up that often follows it. */
    bool failed = exchange->status >= MHD_HTTP_BAD_REQUEST && (!loss || !exchange->job);
    bool lost = loss && !failed;
    struct log_request line = {
        .id = exchange->id,
        .peer = exchange->connection->peer_name,
        .method = exchange->method,
        .path = exchange->path,
        .status = lost ? STATUS_CONNECTION_LOST : exchange->status,
        .received_bytes = exchange->received_bytes,
        .sent_bytes = loss || strcmp(exchange->method, "HEAD") == 0 ? 0 : exchange->reply_bytes,
        .duration_ms = clock_now_ms() - exchange->began_ms,
        .code = failed ? error_code_name(exchange->error.code) : NULL,
        .detail = failed ? exchange->error.detail : loss,
    };
    metrics_count_request(&exchange->service->metrics, route_index(exchange->route), &line);
    if (exchange->service->settings.log_requests)
        log_request(&line);
}

void exchange_end(struct exchange *exchange, const char *loss)
{
    record(exchange, loss);
    drop_decoder(exchange);
    request_release(&exchange->request);
    if (exchange->job)
        job_release(exchange->job);
    respond_discard(exchange);
    if (exchange->delays_drain)
        exchange->service->unanswered--;
}
