/* What an operator decides about the HTTP side. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { HTTP_MAX_THREADS = 64 };

/* The strings must outlive the server; all but `listen` may be NULL. */
struct http_settings {
    const char *listen;
    const char *token_file, *allow_origins, *tls_cert, *tls_key;
    bool allow_anonymous, log_requests;
    int64_t max_body_bytes, max_connections, min_rate_bytes_per_s;
    double header_timeout_s, idle_timeout_s, stall_timeout_s;
    int64_t thread_count; /* zero to suit the machine */
    /* libmicrohttpd reads a body in halves of this buffer, and clears all of it for every request. So a large one
       suits large bodies, and a small one suits many small requests. */
    int64_t connection_buffer_bytes;
};
