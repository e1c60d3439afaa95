/* The state of one network thread's event loop, which network.c runs. Each has a libmicrohttpd daemon of its own. Only
   that thread touches it or its connections; other threads post callbacks to it. */
#pragma once

#include <microhttpd.h>
#include <sys/queue.h>

#include "base/pool.h"
#include "http/net/service.h"

/* Connections accepted beyond max_connections, so that health checks are still answered and other callers get a 429. */
enum { SURPLUS_CONNECTIONS = 256 };

struct loop {
    struct service *service;
    struct MHD_Daemon *library;
    LIST_HEAD(, connection) connections; /* the newest first */
    struct connection *adopting;         /* the one that MHD_add_connection() is adding */
    struct job *held_jobs;               /* submitted in this round, to be started together at its end */
    int surplus_count;                   /* these connections all stay on the accepting thread */
    double next_sweep_ms;
    double spin_until_ms; /* after a GPU's job, the thread polls until then for its caller's next request */
    bool is_spinning;     /* a connection has polled for its job in this round */
    bool is_acceptor, accepting, stopping;
    uint64_t request_id_state;
    int epoll_fd, wake_fd;
    struct pool *thread;
    struct errand stop_errand;
    _Atomic(struct errand *) posted; /* the newest first */
    atomic_bool asleep;
    atomic_int load; /* connections, counting those posted to it */
};

/* Any thread may call this. The callback runs on the loop's thread, outside any of libmicrohttpd's callbacks. */
void loop_post(struct loop *loop, struct errand *errand, void (*run)(void *context), void *context);

/* Brings the next sweep forward to this time. A sweep checks the deadline of each of the loop's connections. */
void loop_sweep_by(struct loop *loop, double time_ms);
