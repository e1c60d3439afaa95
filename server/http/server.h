/* The HTTP server, as the main thread sees it. */
#pragma once

#include "engine/engine.h"
#include "http/net/settings.h"

struct service;

/* Reads the tokens and certificates and binds the address. Starts no thread. */
struct service *http_server_create(const struct http_settings *settings, struct error *err);

/* Begins to answer, and logs where. */
bool http_server_start(struct service *service, struct engine *engine, struct error *err);

/* Reads the token file and the certificate again. Where one is faulty, it keeps the old and logs why. */
void http_server_reload(struct service *service);

/* From now on /readyz and requests for new work get 503. Requests that have begun go on. */
void http_server_refuse_work(struct service *service);

/* Whether any request that was accepted still awaits its reply. */
bool http_server_is_busy(struct service *service);

/* Closes every connection and releases its jobs and blobs. */
void http_server_stop(struct service *service);

/* Call this after engine_destroy(), since the engine's threads call into the server. */
void http_server_destroy(struct service *service);
