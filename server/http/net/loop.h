/* A network thread, with libmicrohttpd daemons of its own. Only that thread touches them or their connections;
   other threads post tasks to it. */
#pragma once

#include <microhttpd.h>
#include <pthread.h>

#include "base/pool.h"
#include "http/net/service.h"

/* Connections let in beyond max_connections, so that health checks answer and others learn of the overload. */
enum { SURPLUS_CONNECTIONS = 256 };

/* libmicrohttpd reads a body in halves of a connection's buffer, and clears all of that buffer for every request. So
   a few connections get a large one, and a crowd gets small ones that stay in the processor's cache.
   The size belongs to a daemon, which makes two. */
enum buffer_class { BUFFER_LARGE, BUFFER_SMALL, BUFFER_CLASS_COUNT };
enum { MAX_LARGE_BUFFERS = 8 };

struct daemon {
    struct MHD_Daemon *library;
    bool is_due; /* has something to do in this turn */
};

struct loop {
    struct service *service;
    struct daemon daemons[BUFFER_CLASS_COUNT];
    struct connection *connections; /* the newest first */
    struct connection *adopting;    /* on its way through MHD_add_connection() */
    struct connection *large[MAX_LARGE_BUFFERS];
    struct job *held_jobs; /* submitted in this round, to be started together at its end */
    int surplus_count;     /* all are on the first loop */
    double next_sweep_ms;
    double spin_until_ms; /* after a GPU's job, the thread polls until then for its caller's next request */
    bool is_spinning;     /* a connection has polled for its job in this round */
    bool accepting, stopping, has_thread;
    uint64_t request_id_state;
    char library_message[256]; /* libmicrohttpd's latest */
    int epoll_fd, wake_fd;
    pthread_t thread;
    struct errand stop_errand;
    _Atomic(struct errand *) posted; /* the newest first */
    atomic_bool asleep;
    atomic_int load; /* connections, counting those posted to it */
};

/* Any thread. Runs the errand on the loop's thread, outside every libmicrohttpd callback. */
void loop_post(struct loop *loop, struct errand *errand, void (*run)(void *context), void *context);

/* Runs the errands that have been posted, oldest first. */
void loop_run_posted(struct loop *loop);

/* Has every connection's deadline looked at no later than this. */
void loop_sweep_by(struct loop *loop, double time_ms);
