/* What all the network threads share. Only the atomics and the tokens change while those run. */
#pragma once

#include "base/histogram.h"
#include "engine/engine.h"
#include "http/net/certificate.h"
#include "http/net/listener.h"
#include "http/net/router.h"
#include "http/net/settings.h"
#include "http/net/tokens.h"

enum {
    METRICS_MAX_ROUTES = 48,
    METRICS_STATUS_END = 512,
    STATUS_CONNECTION_LOST = 499 /* never sent; it marks a reply that did not arrive, in the log and the metrics */
};

/* The counters of requests, which any thread may update. */
struct metrics {
    atomic_uint_fast64_t requests[METRICS_MAX_ROUTES][METRICS_STATUS_END];
    struct histogram durations[METRICS_MAX_ROUTES];
    atomic_uint_fast64_t received_bytes, sent_bytes, slow_peers;
};

struct service {
    struct http_settings settings;
    struct engine *engine;
    const struct route *routes;
    struct listener listener;
    struct tokens tokens;                     /* with no file unless token_file is set */
    struct token_file *first_tokens;          /* until there is an engine, which has the callers */
    struct certificate *_Atomic certificates; /* NULL without TLS */
    struct loop *loops[HTTP_MAX_THREADS];
    double started_ms;
    int region_limit;
    atomic_bool draining;
    atomic_int_fast64_t connections; /* those within max_connections */
    atomic_int_fast64_t unanswered;  /* accepted requests, which a graceful shutdown waits for */
    struct metrics metrics;
};
