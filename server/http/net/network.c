#include "http/net/network.h"

#include <errno.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/files.h"
#include "http/net/connection.h"

#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

enum {
    SWEEP_INTERVAL_MS = 100,
    EVENTS_PER_TURN = 64,
    ACCEPTS_PER_TURN = 32,
    SURPLUS_GRACE_MS = 50, /* long enough for a prompt caller to get its reply before it is evicted */
    PAUSE_MS = 5
};

static void watch_listener(struct loop *loop, bool wanted)
{
    struct listener *listener = &loop->service->listener;
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = listener};
    if (wanted != loop->accepting &&
        epoll_ctl(loop->epoll_fd, wanted ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, listener->fd, &event) == 0)
        loop->accepting = wanted;
}

/* Stops accepting until the next sweep. New callers wait in the kernel's backlog meanwhile. */
static void pause_briefly(struct loop *loop)
{
    watch_listener(loop, false);
    loop_sweep_by(loop, clock_now_ms() + PAUSE_MS);
}

static bool evict_oldest_surplus(struct loop *loop)
{
    struct connection *oldest = NULL;
    for (struct connection *connection = LIST_FIRST(&loop->connections); connection;
         connection = LIST_NEXT(connection, link))
        oldest = connection->slot == SLOT_SURPLUS ? connection : oldest;
    if (!oldest || clock_now_ms() < oldest->opened_ms + SURPLUS_GRACE_MS)
        return false;
    connection_evict(oldest);
    return true;
}

static struct loop *least_loaded(struct service *service)
{
    struct loop *best = service->loops[0];
    for (int i = 1; i < service->settings.thread_count; i++)
        best = service->loops[i]->load <= best->load ? service->loops[i] : best;
    return best;
}

static bool has_place(const struct loop *loop)
{
    int64_t excess = loop->service->connections - loop->service->settings.max_connections; /* slots of the margin */
    return excess < 0 || loop->surplus_count + excess < SURPLUS_CONNECTIONS;
}

/* Returns false when no caller is waiting, or no descriptor is left. */
static bool accept_one(struct loop *loop)
{
    struct service *service = loop->service;
    struct sockaddr_storage peer;
    socklen_t length = sizeof peer;
    int fd = accept4(service->listener.fd, (struct sockaddr *)&peer, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno != EAGAIN && errno != ECONNABORTED)
            pause_briefly(loop);
        return false;
    }
    bool is_surplus = service->connections >= service->settings.max_connections;
    connection_open(is_surplus ? loop : least_loaded(service), fd, &peer, length, is_surplus);
    return true;
}

/* Only the first thread accepts. It enforces max_connections, and gives a connection to the thread with the fewest. */
static void accept_callers(struct loop *loop)
{
    if (!has_place(loop) && !evict_oldest_surplus(loop))
        pause_briefly(loop);
    for (int i = 0; i < ACCEPTS_PER_TURN && has_place(loop) && accept_one(loop); i++)
        continue;
}

static void sweep(struct loop *loop, double now_ms)
{
    loop->next_sweep_ms = now_ms + SWEEP_INTERVAL_MS;
    for (struct connection *connection = LIST_FIRST(&loop->connections), *next; connection; connection = next) {
        next = LIST_NEXT(connection, link);
        connection_sweep(connection, now_ms);
    }
    watch_listener(loop, loop->is_acceptor && !loop->stopping);
}

static int sleep_limit_ms(struct loop *loop)
{
    bool needs_sweep = !LIST_EMPTY(&loop->connections) || (loop->is_acceptor && !loop->accepting);
    if (!needs_sweep)
        return -1;
    double now_ms = clock_now_ms();
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    if (now_ms < loop->spin_until_ms || (MHD_get_timeout(loop->library, &timeout_ms) == MHD_YES && timeout_ms == 0))
        return 0;
    return (int)fmax(ceil(loop->next_sweep_ms - now_ms), 0);
}

/* The thread sleeps here rather than in MHD_run_wait(), which in version 0.9.75 goes back to sleep if it finds exactly
   128 events. */
static void await_events(struct loop *loop)
{
    int limit_ms = sleep_limit_ms(loop);
    loop->asleep = limit_ms != 0;
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(loop->epoll_fd, events, EVENTS_PER_TURN, loop->posted ? 0 : limit_ms);
    loop->asleep = false;
    bool has_caller = false;
    for (int i = 0; i < count; i++) {
        void *source = events[i].data.ptr;
        if (source == &loop->service->listener)
            has_caller = true;
        else if (source)
            connection_take_event(source);
    }
    if (has_caller)
        accept_callers(loop);
}

/* Oldest first. */
static void run_posted(struct loop *loop)
{
    struct errand *oldest = NULL;
    for (struct errand *errand = atomic_exchange(&loop->posted, NULL), *next; errand; errand = next) {
        next = errand->next;
        errand->next = oldest;
        oldest = errand;
    }
    while (oldest) {
        struct errand errand = *oldest;
        oldest = errand.next;
        errand.run(errand.context);
    }
}

static void run(void *context)
{
    struct loop *loop = context;
    while (!loop->stopping || !LIST_EMPTY(&loop->connections)) {
        await_events(loop);
        run_posted(loop);
        double now_ms = clock_now_ms();
        if (now_ms >= loop->next_sweep_ms)
            sweep(loop, now_ms);
        MHD_run(loop->library);
        engine_start_held(&loop->held_jobs);
        if (loop->is_spinning && !loop->posted)
            sched_yield();
        loop->is_spinning = false;
    }
}

/* After version 0.9.77, MHD_add_connection() only queues a connection, unless the daemon is told that a single thread
   uses it. The soname stayed the same, so the version must be asked for at run time. */
static unsigned single_thread_flag(void)
{
    enum { NO_THREAD_SAFETY = 1 << 19 };
    return strverscmp(MHD_get_version(), "0.9.77") > 0 ? NO_THREAD_SAFETY : 0;
}

static bool start_daemon(struct loop *loop, struct error *err)
{
    const struct service *service = loop->service;
    const struct http_settings *settings = &service->settings;
    const struct certificate *tls = service->certificates;
    struct MHD_OptionItem tls_options[] = {{MHD_OPTION_HTTPS_MEM_CERT, 0, tls ? tls->chain : NULL},
                                           {MHD_OPTION_HTTPS_MEM_KEY, 0, tls ? tls->key : NULL},
                                           {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
                                           {MHD_OPTION_END, 0, NULL}};
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME | single_thread_flag();
    /* clang-format off */
    loop->library = MHD_start_daemon(flags | (tls ? MHD_USE_TLS : 0), 0, NULL, NULL,
        connection_on_request, loop,
        MHD_OPTION_NOTIFY_CONNECTION, connection_on_change, loop,
        MHD_OPTION_URI_LOG_CALLBACK, connection_on_request_line, loop,
        MHD_OPTION_NOTIFY_COMPLETED, connection_on_request_end, loop,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)(settings->max_connections + 2L * SURPLUS_CONNECTIONS),
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)settings->connection_buffer_bytes,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_ARRAY, tls ? tls_options : &tls_options[3],
        MHD_OPTION_END);
    /* clang-format on */
    return loop->library || error_set(err, ERROR_INTERNAL, "cannot start libmicrohttpd: %s", strerror(errno));
}

/* These events carry no pointer, since all that they need is to wake the thread. */
static bool wake_on(struct loop *loop, int fd, uint32_t events)
{
    return epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = events}) == 0;
}

static bool open_descriptors(struct loop *loop, struct error *err)
{
    /* The eventfd is edge-triggered, so its counter never needs to be read. */
    if ((loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (loop->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
        !wake_on(loop, loop->wake_fd, EPOLLIN | EPOLLET) ||
        !wake_on(loop, MHD_get_daemon_info(loop->library, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, EPOLLIN) ||
        getrandom(&loop->request_id_state, sizeof loop->request_id_state, 0) < 0)
        return error_set(err, ERROR_INTERNAL, "cannot set up a network thread: %s", strerror(errno));
    return true;
}

bool network_start(struct service *service, int index, struct error *err)
{
    struct loop *loop = service->loops[index] = malloc(sizeof *loop);
    if (!loop)
        return error_out_of_memory(err);
    *loop = (struct loop){.service = service, .is_acceptor = index == 0, .epoll_fd = -1, .wake_fd = -1};
    return start_daemon(loop, err) && open_descriptors(loop, err) &&
           (loop->thread = pool_start_loop("network", run, loop, err));
}

static void begin_to_stop(void *context)
{
    struct loop *loop = context;
    loop->stopping = true;
    loop_sweep_by(loop, 0);
}

void network_stop(struct loop *loop)
{
    if (!loop || !loop->thread)
        return;
    loop_post(loop, &loop->stop_errand, begin_to_stop, loop);
    pool_destroy(loop->thread);
}

void network_destroy(struct loop *loop)
{
    if (!loop)
        return;
    if (loop->library)
        MHD_stop_daemon(loop->library);
    close_if_open(&loop->epoll_fd);
    close_if_open(&loop->wake_fd);
    free(loop);
}
