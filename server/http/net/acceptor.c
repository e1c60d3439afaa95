#include "http/net/acceptor.h"

#include <errno.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "http/net/connection.h"

enum {
    ACCEPTS_PER_TURN = 32,
    SURPLUS_GRACE_MS = 50, /* long enough for a prompt caller to get its reply before it is evicted */
    PAUSE_MS = 5
};

void acceptor_listen(struct loop *loop, bool wanted)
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
    acceptor_listen(loop, false);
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

void acceptor_accept(struct loop *loop)
{
    if (!has_place(loop) && !evict_oldest_surplus(loop))
        pause_briefly(loop);
    for (int i = 0; i < ACCEPTS_PER_TURN && has_place(loop) && accept_one(loop); i++)
        continue;
}
