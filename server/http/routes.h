/* The table of routes, and what acts for each. */
#pragma once

#include "http/exchange.h"

enum { ROUTE_METHODS_TEXT_BYTES = 48 };

struct route {
    const char *method;
    const char *path;   /* may hold one {placeholder}, which stands for a segment */
    exchange_step *act; /* once the whole body has arrived */
    bool is_public;     /* needs no token */
    bool is_health_check;
    bool is_conditional; /* takes If-Match and If-None-Match */
    bool takes_body;
    enum decoder_goal goal;            /* with takes_body */
    const struct operation *operation; /* if the goal has one */
    bool takes_any_query; /* because a decoder checks it, or it belongs to the request that a preflight asks about */
    const char *option;   /* otherwise, the one that the query may hold, or NULL */
};

/* NULL if there is none. HEAD finds GET's route. Copies what the placeholder matched to `argument`. */
const struct route *route_find(const char *method, const char *path, char argument[MATRIX_NAME_MAX + 2]);

/* Always false: not_found, method_not_allowed, or bad_request for a matrix's name. */
bool route_explain_miss(const char *method, const char *path, struct error *err);

/* "GET, HEAD, PUT"; false if no route has this path. */
bool route_list_methods(const char *path, char text[ROUTE_METHODS_TEXT_BYTES]);

/* For metrics. Index zero stands for a request that matched no route, and route_at() is NULL past the last. */
int route_index(const struct route *route);
const struct route *route_at(int index);

exchange_step route_compute, route_get_job, route_get_job_result, route_delete_job;
exchange_step route_put_matrix, route_append_rows, route_get_matrix, route_delete_matrix, route_list_matrices;
exchange_step route_add_region;
exchange_step route_devices, route_status, route_metrics, route_health, route_ready, route_page, route_openapi;
exchange_step route_preflight, route_inference_live, route_inference_ready, route_inference_model_ready,
    route_inference_server, route_inference_model;

/* Shared by routes. */

/* Turns exchange->decoder into exchange->request, or replies with the error. */
exchange_step finish_decoding;

/* Replies as a synchronous call does, for an exchange->job that has finished. */
exchange_step reply_with_result;

/* Replies with the id and state of exchange->job. */
void respond_with_job(struct exchange *exchange, unsigned status);

void add_shape_headers(struct exchange *exchange, const struct view *view);

/* Outside the budget for a little text, so that a result that has been computed, and perhaps stored, is not lost. */
struct allocator *reply_allocator(const struct exchange *exchange, const struct view *view, enum format format);
