/* One request, from its headers to the end of its reply. Its loop's thread has it, except while a worker does. */
#pragma once

#include <microhttpd.h>

#include "base/pool.h"
#include "http/net/budget.h"
#include "http/net/conditions.h"
#include "http/net/loop.h"
#include "wire/body/decoder.h"

enum { REQUEST_ID_MAX = 128, LOGGED_PATH_MAX = 255, ORIGIN_MAX = 279, HEADER_LIST_MAX = 2047 };

struct exchange {
    /* The connection fills these in. */
    struct loop *loop;
    struct service *service;
    struct MHD_Connection *library;
    const char *peer_name;
    void (*resume)(struct exchange *exchange); /* called on the loop when an exchange that had to wait has its reply */
    bool is_surplus;                           /* the connection is beyond max_connections */
    bool path_has_nul;

    const struct route *route;          /* NULL if none matches */
    char argument[MATRIX_NAME_MAX + 2]; /* the path's {name} or {id}; one longer than any valid one */
    char id[REQUEST_ID_MAX + 1], method[16], path[LOGGED_PATH_MAX + 1];
    char shared_origin[ORIGIN_MAX + 1]; /* a listed Origin, which the reply must name; or empty */
    double began_ms;
    int64_t content_length; /* -1 for a chunked body */
    int64_t received_bytes, discarded_bytes;
    bool delays_drain, closes_connection;

    double wait_ms; /* from the query; NAN if it is not given */
    struct conditions conditions;
    uint64_t version; /* of the stored matrix that is being sent */

    struct budget budget; /* set up with the decoder */
    struct decoder *decoder;
    struct request request;
    struct named_arrays arrays; /* a PUT's, while its worker has them */
    struct inference_call inference;
    struct job *job;

    struct errand errand;
    exchange_step *work, *next_step;
    struct job_watcher watcher;
    bool is_waiting;  /* for a worker or the job */
    bool is_watching; /* the job */
    bool owns_job;    /* it is cancelled if the caller goes away */
    double wait_until_ms;

    bool has_failed; /* a step has returned false */
    struct error error;
    unsigned status; /* zero until there is a reply */
    struct reply_body body;
    int64_t reply_bytes;
    struct MHD_Response *response; /* NULL after a reply only for want of memory */
};

void exchange_run(struct exchange *exchange, exchange_step *step);

/* Ends the wait for a job, if its time is up or the caller has gone. */
void exchange_sweep(struct exchange *exchange, double now_ms, bool caller_has_gone);

/* `loss` says why the reply did not arrive, or is NULL. */
void exchange_end(struct exchange *exchange, const char *loss);

void exchange_drop_decoder(struct exchange *exchange);
void exchange_drop_reply(struct exchange *exchange);

/* NULL when absent. Only until the route first hands on. */
const char *exchange_header(const struct exchange *exchange, const char *name);

/* The same for a header that is a list, whose lines it joins in `list`. What does not fit is cut off. */
const char *exchange_header_list(const struct exchange *exchange, const char *name, char list[HEADER_LIST_MAX + 1]);

/* Runs `work`, here if it is quick and otherwise on a worker; then `next`, on the loop, unless `work` has replied.
   `work` must not hand on; `next` may be NULL if it always replies. */
bool exchange_offload(struct exchange *exchange, bool is_quick, exchange_step *work, exchange_step *next);

/* Runs `next` when exchange->job has finished or wait_ms have passed. */
bool exchange_await_job(struct exchange *exchange, double wait_ms, exchange_step *next);
