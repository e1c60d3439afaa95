/* The connection that libcurl keeps between exchanges, and the wait for a transfer on it. */
#pragma once

#include <curl/curl.h>

#include "sockets.h"

#pragma GCC visibility push(hidden)

/* Several addresses may be tried at once. */
enum { CONNECTION_SOCKETS = 8, WAIT_STEP_MS = 100 };

/* Zeroed, it is closed. */
struct connection {
    CURLSH *cache; /* holds the connection, so that it outlasts `multi` */
    CURLM *multi;
    struct kept_socket sockets[CONNECTION_SOCKETS];
    CURL *curl;
    bool is_repeatable;
    bool was_sent;        /* some of the latest request */
    bool was_interrupted; /* a signal's handler has run during a wait */
};

/* As curl_easy_perform(), which sends any request again if a kept connection ends before the reply. */
CURLcode matmul_connection_perform(struct connection *connection, CURL *curl, bool is_repeatable);

/* Closes the descriptors that libcurl has for itself, which cannot be told from others, and keeps the connection. */
void matmul_connection_rest(struct connection *connection);

void matmul_connection_close(struct connection *connection);

#pragma GCC visibility pop
