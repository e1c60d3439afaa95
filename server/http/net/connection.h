/* One connection, and the deadlines that keep a slow or vanished peer from holding anything for long. It passes
   libmicrohttpd's callbacks on to its current request. Only its own network thread touches it. */
#pragma once

#include "http/net/exchange.h"
#include "http/net/loop.h"

enum connection_phase {
    CONNECTION_HEADERS,
    CONNECTION_BODY,
    CONNECTION_WORKING, /* a worker or a job has the request */
    CONNECTION_REPLYING,
    CONNECTION_IDLE,
    CONNECTION_LINGERING /* closed after an early reply; the rest of the body is read and dropped */
};

/* How a connection counts: within max_connections, beyond it, or not at all since it is being evicted. */
enum connection_slot { SLOT_REGULAR, SLOT_SURPLUS, SLOT_NONE };

struct connection {
    struct loop *loop;
    LIST_ENTRY(connection) link;
    struct MHD_Connection *library; /* NULL once libmicrohttpd has closed the socket */
    int fd;
    struct sockaddr_storage peer;
    socklen_t peer_length;
    char peer_name[ADDRESS_TEXT_BYTES];
    enum connection_slot slot;
    struct caller *holder; /* of the slot: whoever last called on it; one reference, or NULL */
    struct identity peer_identity;
    enum connection_phase phase;
    double opened_ms, deadline_ms;
    double hung_up_ms;      /* when the peer shut down its sending side; zero until then */
    const char *cut_reason; /* why the daemon closed it; NULL until then */
    double working_since_ms;
    int polls; /* how often libmicrohttpd has asked for a reply that was not ready */
    bool is_suspended, path_has_nul, has_stall_timer, must_linger;
    int64_t lingered_bytes;
    struct errand adopt_errand;
    struct exchange exchange;
};

/* Called by the accepting thread. Hands the descriptor to `loop`, or closes it if memory is short. */
void connection_open(struct loop *loop, int fd, const struct sockaddr_storage *peer, socklen_t peer_length,
                     bool is_surplus);

/* These handle an epoll event, enforce the deadlines, and close the connection to make room for a newer one. Each may
   free the connection. */
void connection_take_event(struct connection *connection);
void connection_sweep(struct connection *connection, double now_ms);
void connection_evict(struct connection *connection);

/* libmicrohttpd's callbacks; each takes the loop as its context. */
void connection_on_change(void *context, struct MHD_Connection *library, void **socket_context,
                          enum MHD_ConnectionNotificationCode change);
void *connection_on_request_line(void *context, const char *uri, struct MHD_Connection *library);
enum MHD_Result connection_on_request(void *context, struct MHD_Connection *library, const char *path,
                                      const char *method, const char *version, const char *data, size_t *data_bytes,
                                      void **request_context);
void connection_on_request_end(void *context, struct MHD_Connection *library, void **request_context,
                               enum MHD_RequestTerminationCode ending);
