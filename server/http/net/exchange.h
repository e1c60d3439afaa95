/* An exchange is one request and its reply, from the arrival of the headers to the last byte sent. It belongs to its
   network thread, except while it is lent to a worker for one step. */
#pragma once

#include <microhttpd.h>

#include "base/pool.h"
#include "http/net/budget.h"
#include "http/net/loop.h"
#include "wire/body/decoder.h"

enum { REQUEST_ID_MAX = 128, LOGGED_PATH_MAX = 255, ORIGIN_MAX = 279, HEADER_LIST_MAX = 2047, TRACE_ID_LENGTH = 32 };

struct exchange {
    /* The connection fills these in. */
    struct loop *loop;
    struct service *service;
    struct MHD_Connection *library;
    const char *peer_name;
    void (*resume)(struct exchange *exchange); /* called on the loop when an exchange that had to wait has its reply */
    bool path_has_nul;
    const struct identity *peer;                   /* without tokens, who the connection comes from */
    bool (*claim_slot)(struct exchange *exchange); /* as its caller's; false if it is beyond max_connections */

    struct account account; /* with a reference to its caller, or none on a public route */

    const struct route *route;          /* NULL if none matches */
    char argument[MATRIX_NAME_MAX + 2]; /* the path's {name} or {id}, with room to show that it is too long */
    char id[REQUEST_ID_MAX + 1], method[16], path[LOGGED_PATH_MAX + 1];
    char shared_origin[ORIGIN_MAX + 1]; /* an Origin in allow_origins, which the reply must name; or empty */
    char trace_id[TRACE_ID_LENGTH + 1]; /* from traceparent; or empty */
    double began_ms;
    int64_t content_length; /* -1 for a chunked body */
    int64_t received_bytes, discarded_bytes;
    bool delays_drain, closes_connection;

    char option[MATRIX_NAME_MAX + 1]; /* the value of the route's one option */
    bool has_option;
    const char *if_match, *if_none_match; /* in tag_lists, or NULL if absent */
    char tag_lists[2][HEADER_LIST_MAX + 1];
    uint64_t version; /* of the stored matrix that is being sent */

    struct budget budget; /* set up with the decoder */
    struct decoder *decoder;
    struct request request;
    struct decoder_extras extras;
    struct job *job;

    struct errand errand;
    exchange_step *work, *next_step;
    struct job_watcher watcher;
    bool is_waiting;  /* a worker has the exchange, or the job has yet to finish */
    bool is_watching; /* it is the job that is being waited for */
    bool owns_job;    /* the job is cancelled if the caller goes away */
    double wait_until_ms;

    bool has_failed; /* a step has returned false */
    struct error error;
    unsigned status; /* zero until there is a reply */
    struct reply_body body;
    int64_t reply_bytes;
    struct MHD_Response *response; /* NULL with a status only if memory ran out */
};

/* Ends the wait for a job, if its time is up or the caller has gone. */
void exchange_sweep(struct exchange *exchange, double now_ms, bool caller_has_gone);

/* Logs and counts the request, and releases all that it holds. `loss` says why the reply did not arrive, or is NULL. */
void exchange_end(struct exchange *exchange, const char *loss);

void exchange_drop_decoder(struct exchange *exchange);
void exchange_drop_reply(struct exchange *exchange);

/* NULL if the header is absent. Call it only before the route first hands on, since the connection may then close. */
const char *exchange_header(const struct exchange *exchange, const char *name);

/* The same for a header that may be repeated. Its values are joined with commas in `list`, and trimmed; or if too long,
 * cut off at HEADER_LIST_MAX characters. */
const char *exchange_header_list(const struct exchange *exchange, const char *name, char list[HEADER_LIST_MAX + 1]);

/* Runs `work`, on this thread if it is quick and otherwise on a worker. If that succeeds, `next` runs on the network
   thread. `work` must not hand on itself, and `next` is NULL if `work` makes the reply. */
bool exchange_offload(struct exchange *exchange, bool is_quick, exchange_step *work, exchange_step *next);

/* Runs `next` when exchange->job has finished or wait_ms have passed. */
bool exchange_await_job(struct exchange *exchange, double wait_ms, exchange_step *next);
