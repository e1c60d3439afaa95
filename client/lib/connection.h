/* The connection that libcurl keeps between exchanges, and the wait for a transfer on it. */
#pragma once

#include <curl/curl.h>

#include "sockets.h"

/* Several addresses may be tried at once. */
enum { CONNECTION_SOCKETS = 8, WAIT_STEP_MS = 100 };

/* Zeroed, it is closed. */
struct connection {
    CURLSH *cache; /* holds the connection, so that it outlasts `multi` */
    CURLM *multi;
    struct kept_socket sockets[CONNECTION_SOCKETS];
    CURL *curl;
    bool is_repeatable;
    bool was_sent; /* some of the latest request */
    /* A transfer is aborted at this now_s(), unless zero. A signal brings it forward to after_signal_s from then. */
    double deadline_s, after_signal_s;
};

/* As curl_easy_perform(), except that only a repeatable request is ever sent twice. */
CURLcode matmul_connection_perform(struct connection *connection, CURL *curl, bool is_repeatable);

/* Keeps the connection, but closes libcurl's internal descriptors: the program could reuse those unnoticed. */
void matmul_connection_rest(struct connection *connection);

void matmul_connection_close(struct connection *connection);
