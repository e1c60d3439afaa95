#include "http/net/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/spin.h"
#include "http/net/access.h"
#include "http/net/intake.h"
#include "http/net/respond.h"

enum {
    HANG_UP_GRACE_MS = 50,       /* a peer that only half-closes still gets its reply, if that is quick */
    STALL_TIMER_BYTES = 1 << 16, /* a smaller reply fits in the socket's buffer, so it cannot stall */
    LINGER_READS_PER_TURN = 16,
    POLLS_BEFORE_SUSPENDING = 2
};

static const struct http_settings *settings_of(const struct connection *connection)
{
    return &connection->loop->service->settings;
}

static void enter(struct connection *connection, enum connection_phase phase, double limit_s)
{
    connection->phase = phase;
    connection->deadline_ms = clock_now_ms() + limit_s * 1e3;
}

static double allowance_s(const struct connection *connection, int64_t size_bytes)
{
    return (double)size_bytes / (double)settings_of(connection)->min_rate_bytes_per_s;
}

/* Extends the deadline by the time that these bytes would take at min_rate. It never moves further ahead than the stall
   timeout, so a peer cannot save up time with a fast start. */
static void credit_bytes(struct connection *connection, int64_t size_bytes)
{
    connection->deadline_ms = fmin(connection->deadline_ms + allowance_s(connection, size_bytes) * 1e3,
                                   clock_now_ms() + settings_of(connection)->stall_timeout_s * 1e3);
}

static void set_holder(struct connection *connection, struct caller *caller)
{
    if (caller == connection->holder)
        return;
    if (connection->holder)
        connection->holder->connections--;
    caller_release(connection->holder);
    connection->holder = caller_retain(caller);
    if (caller)
        caller->connections++;
}

static void give_up_slot(struct connection *connection)
{
    set_holder(connection, NULL);
    if (connection->slot == SLOT_REGULAR)
        connection->loop->service->connections--;
    else if (connection->slot == SLOT_SURPLUS)
        connection->loop->surplus_count--;
    connection->slot = SLOT_NONE;
}

/* Whether the connection has a regular slot, or can now have one. A known caller may get one of the margin. */
static bool claim_slot(struct connection *connection, struct caller *caller)
{
    struct service *service = connection->loop->service;
    int64_t held = caller ? caller->connections : 0, margin = caller ? SURPLUS_CONNECTIONS / 2 : 0;
    if (connection->slot == SLOT_SURPLUS &&
        has_fair_room(held, 1, service->connections, service->settings.max_connections, margin)) {
        give_up_slot(connection);
        connection->slot = SLOT_REGULAR;
        service->connections++;
    }
    if (caller && connection->slot == SLOT_REGULAR)
        set_holder(connection, caller);
    return connection->slot == SLOT_REGULAR;
}

static struct connection *connection_with(struct exchange *exchange)
{
    return (void *)((char *)exchange - offsetof(struct connection, exchange));
}

static bool claim_slot_for_caller(struct exchange *exchange)
{
    return claim_slot(connection_with(exchange), exchange->account.identity.caller);
}

static bool watch(struct connection *connection, int operation, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = connection};
    return epoll_ctl(connection->loop->epoll_fd, operation, connection->fd, &event) == 0;
}

static void destroy(struct connection *connection)
{
    struct loop *loop = connection->loop;
    if (connection->phase == CONNECTION_LINGERING) {
        watch(connection, EPOLL_CTL_DEL, 0);
        close(connection->fd);
    }
    LIST_REMOVE(connection, link);
    give_up_slot(connection);
    caller_release(connection->peer_identity.caller);
    loop->load--;
    free(connection);
}

static void adopt(void *context)
{
    struct connection *connection = context;
    struct loop *loop = connection->loop;
    LIST_INSERT_HEAD(&loop->connections, connection, link);
    loop->adopting = connection;
    connection->peer_identity = access_identify_peer(loop->service, connection->fd, &connection->peer);
    if (connection->slot == SLOT_REGULAR)
        set_holder(connection, connection->peer_identity.caller);
    /* If this fails, it closes the descriptor and never calls connection_on_change(), so `adopting` stays set. */
    MHD_add_connection(loop->library, connection->fd, (struct sockaddr *)&connection->peer, connection->peer_length);
    if (loop->adopting)
        destroy(connection);
    loop->adopting = NULL;
}

void connection_open(struct loop *loop, int fd, const struct sockaddr_storage *peer, socklen_t peer_length,
                     bool is_surplus)
{
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        close(fd);
        return;
    }
    connection->loop = loop;
    connection->fd = fd;
    connection->peer = *peer;
    connection->peer_length = peer_length;
    address_format((const struct sockaddr *)peer, peer_length, connection->peer_name);
    connection->opened_ms = clock_now_ms();
    enter(connection, CONNECTION_HEADERS, settings_of(connection)->header_timeout_s);
    connection->slot = is_surplus ? SLOT_SURPLUS : SLOT_REGULAR;
    if (is_surplus)
        loop->surplus_count++;
    else
        loop->service->connections++;
    loop->load++;
    loop_post(loop, &connection->adopt_errand, adopt, connection);
}

/* Shuts the socket down. libmicrohttpd then sees it fail, and closes the connection in its usual way. */
static void cut(struct connection *connection, const char *reason)
{
    if (connection->phase == CONNECTION_LINGERING) {
        destroy(connection);
    } else if (!connection->cut_reason) {
        connection->cut_reason = reason;
        shutdown(connection->fd, SHUT_RDWR);
    }
}

void connection_evict(struct connection *connection)
{
    give_up_slot(connection);
    cut(connection, "too many connections");
}

/* A lingering close. Closing a socket that has unread bytes resets it, and the peer would lose the reply. So a
   duplicate of the descriptor stays open, and is drained. */
static bool begin_to_linger(struct connection *connection)
{
    if (!connection->must_linger || connection->cut_reason ||
        (connection->fd = fcntl(connection->fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return false;
    enter(connection, CONNECTION_LINGERING, settings_of(connection)->stall_timeout_s);
    return watch(connection, EPOLL_CTL_ADD, EPOLLIN);
}

static void linger(struct connection *connection)
{
    char bytes[1 << 16];
    for (int i = 0; i < LINGER_READS_PER_TURN; i++) {
        ssize_t count = recv(connection->fd, bytes, sizeof bytes, 0);
        if (count < 0 && errno == EAGAIN)
            return;
        if (count <= 0 || (connection->lingered_bytes += count) > DISCARD_MAX_BYTES) {
            destroy(connection);
            return;
        }
        credit_bytes(connection, count);
    }
}

/* Has the reply sent, now that the exchange has stopped waiting. A connection that broke meanwhile is freed only here,
   when no worker or job refers to it any more. */
static void resume(struct exchange *exchange)
{
    struct connection *connection = connection_with(exchange);
    if (exchange->has_failed)
        respond_error(exchange);
    if (!connection->library) {
        exchange_end(&connection->exchange, connection->cut_reason);
        destroy(connection);
    } else if (connection->is_suspended) {
        connection->is_suspended = false;
        MHD_resume_connection(connection->library);
    }
}

void connection_on_change(void *context, struct MHD_Connection *library, void **socket_context,
                          enum MHD_ConnectionNotificationCode change)
{
    struct loop *loop = context;
    struct connection *connection = change == MHD_CONNECTION_NOTIFY_STARTED ? loop->adopting : *socket_context;
    if (change == MHD_CONNECTION_NOTIFY_STARTED) {
        *socket_context = connection;
        loop->adopting = NULL;
        connection->library = library;
        certificate_present(loop->service->certificates, library);
        /* libmicrohttpd misses a hang-up while the connection is suspended, and also one that arrives with data. */
        watch(connection, EPOLL_CTL_ADD, EPOLLRDHUP | EPOLLONESHOT);
        return;
    }
    watch(connection, EPOLL_CTL_DEL, 0);
    connection->library = NULL;
    if (connection->phase != CONNECTION_WORKING) {
        if (!begin_to_linger(connection))
            destroy(connection);
    } else if (!connection->exchange.is_waiting) {
        resume(&connection->exchange);
    }
}

void connection_take_event(struct connection *connection)
{
    if (connection->phase == CONNECTION_LINGERING)
        linger(connection);
    else
        connection->hung_up_ms = clock_now_ms();
}

static bool has_unread_bytes(const struct connection *connection)
{
    int count = 0;
    return ioctl(connection->fd, FIONREAD, &count) == 0 && count > 0;
}

static void cut_as_late(struct connection *connection)
{
    static const char *const reasons[CONNECTION_LINGERING + 1] = {
        [CONNECTION_HEADERS] = "the headers took longer than header_timeout_s",
        [CONNECTION_BODY] = "the body stalled or came slower than min_rate",
        [CONNECTION_REPLYING] = "the reply was read slower than min_rate",
        [CONNECTION_IDLE] = "idle"};
    if (connection->phase != CONNECTION_IDLE && !connection->cut_reason)
        connection->loop->service->metrics.slow_peers++;
    cut(connection, reasons[connection->phase]);
}

void connection_sweep(struct connection *connection, double now_ms)
{
    bool is_stopping = connection->loop->stopping;
    bool has_gone = connection->hung_up_ms > 0 && now_ms > connection->hung_up_ms + HANG_UP_GRACE_MS;
    bool is_reading = connection->phase != CONNECTION_REPLYING && connection->phase != CONNECTION_LINGERING;
    if (connection->phase == CONNECTION_WORKING) {
        if (is_stopping || has_gone)
            cut(connection, is_stopping ? "the daemon stopped" : "the caller went away");
        exchange_sweep(&connection->exchange, now_ms, connection->cut_reason != NULL);
    } else if (is_stopping) {
        cut(connection, "the daemon stopped");
    } else if (has_gone && is_reading && !has_unread_bytes(connection)) {
        cut(connection, "the caller went away");
    } else if (now_ms > connection->deadline_ms) {
        cut_as_late(connection);
    }
}

static struct connection *connection_of(struct MHD_Connection *library)
{
    return MHD_get_connection_info(library, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

void *connection_on_request_line(void *context, const char *uri, struct MHD_Connection *library)
{
    (void)context;
    struct connection *connection = connection_of(library);
    if (connection->phase == CONNECTION_IDLE)
        enter(connection, CONNECTION_HEADERS, settings_of(connection)->header_timeout_s);
    if (connection->has_stall_timer)
        MHD_set_connection_option(library, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    connection->has_stall_timer = false;
    /* This must be noted now, since the decoded path would silently end at the NUL. */
    connection->path_has_nul = uri && memmem(uri, strcspn(uri, "?"), "%00", 3);
    return NULL;
}

/* Only libmicrohttpd sees how a reply is progressing. So its own timer catches a stall, and the connection's deadline
   catches a rate below min_rate. */
static enum MHD_Result send_reply(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    double stall_s = settings_of(connection)->stall_timeout_s;
    enter(connection, CONNECTION_REPLYING, stall_s + allowance_s(connection, exchange->reply_bytes));
    connection->has_stall_timer = exchange->reply_bytes > STALL_TIMER_BYTES;
    if (connection->has_stall_timer)
        MHD_set_connection_option(connection->library, MHD_CONNECTION_OPTION_TIMEOUT, (unsigned)ceil(stall_s));
    if (!exchange->response || connection->cut_reason)
        return MHD_NO;
    return MHD_queue_response(connection->library, exchange->status, exchange->response);
}

static enum MHD_Result take_headers(struct connection *connection, const char *method, const char *path)
{
    enter(connection, CONNECTION_BODY, settings_of(connection)->stall_timeout_s);
    connection->exchange = (struct exchange){
        .loop = connection->loop,
        .service = connection->loop->service,
        .library = connection->library,
        .peer_name = connection->peer_name,
        .resume = resume,
        .closes_connection = !claim_slot(connection, NULL) || connection->loop->service->draining,
        .peer = &connection->peer_identity,
        .claim_slot = claim_slot_for_caller,
        .path_has_nul = connection->path_has_nul,
    };
    connection->must_linger = !intake_headers(&connection->exchange, method, path);
    return connection->must_linger ? send_reply(connection) : MHD_YES;
}

static void act(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    connection->phase = CONNECTION_WORKING;
    connection->polls = 0;
    if (exchange->status)
        return;
    if (!exchange_offload(exchange, !exchange->route->needs_worker, exchange->route->act, NULL))
        respond_error(exchange);
    connection->working_since_ms = clock_now_ms();
}

/* Until a connection is suspended, libmicrohttpd asks for its reply again in every round of the loop. Suspending and
   resuming take five system calls, and under load a short job is back within a round or two. */
static void keep_waiting(struct connection *connection)
{
    const struct exchange *exchange = &connection->exchange;
    bool awaits_gpu = exchange->is_watching && job_leaves_cores_free(exchange->job);
    connection->polls++;
    double spin_ms = spin_limit_ms(exchange->service->engine->settings.spin_ms, awaits_gpu);
    if (clock_now_ms() < connection->working_since_ms + spin_ms) {
        connection->loop->is_spinning = true;
    } else if (connection->polls > POLLS_BEFORE_SUSPENDING) {
        connection->is_suspended = true;
        MHD_suspend_connection(connection->library);
    }
}

enum MHD_Result connection_on_request(void *context, struct MHD_Connection *library, const char *path,
                                      const char *method, const char *version, const char *data, size_t *data_bytes,
                                      void **request_context)
{
    (void)context;
    (void)version;
    struct connection *connection = *request_context;
    if (!connection)
        return take_headers(*request_context = connection_of(library), method, path);
    if (*data_bytes > 0) {
        credit_bytes(connection, (int64_t)*data_bytes);
        bool wants_more = intake_body(&connection->exchange, data, *data_bytes);
        *data_bytes = 0;
        return wants_more ? MHD_YES : MHD_NO;
    }
    if (connection->phase == CONNECTION_BODY)
        act(connection);
    if (!connection->exchange.is_waiting)
        return send_reply(connection);
    keep_waiting(connection);
    return MHD_YES;
}

void connection_on_request_end(void *context, struct MHD_Connection *library, void **request_context,
                               enum MHD_RequestTerminationCode ending)
{
    struct loop *loop = context;
    struct connection *connection = connection_of(library);
    if (ending == MHD_REQUEST_TERMINATED_TIMEOUT_REACHED) {
        loop->service->metrics.slow_peers++;
        connection->cut_reason = "the reply was not read for stall_timeout_s";
    }
    const char *loss = connection->cut_reason ? connection->cut_reason : "the connection broke";
    if (connection->exchange.is_waiting) {
        connection->cut_reason = loss;
        return;
    }
    if (*request_context && connection->exchange.job && job_leaves_cores_free(connection->exchange.job))
        loop->spin_until_ms = clock_now_ms() + spin_limit_ms(loop->service->engine->settings.spin_ms, false);
    if (*request_context)
        exchange_end(&connection->exchange, ending == MHD_REQUEST_TERMINATED_COMPLETED_OK ? NULL : loss);
    *request_context = NULL;
    enter(connection, CONNECTION_IDLE, settings_of(connection)->idle_timeout_s);
}
