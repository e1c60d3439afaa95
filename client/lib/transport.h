/* One HTTP exchange with the daemon, with its retries and its errors. */
#pragma once

#include <curl/curl.h>

#include "arrays.h"

#pragma GCC visibility push(hidden)

struct matmul_client {
    CURL *curl;
    char *url, *unix_socket, *token, *ca_file;
    double retry_s;
    matmul_progress *progress;
    void *progress_context;
    struct matmul_error error;
};

/* An operand's bytes, read by libcurl from where the caller has them. */
struct source {
    char header[ARRAY_HEADER_BYTES];
    size_t header_bytes, data_bytes, position;
    const char *data;
};

struct exchange {
    const char *method;
    const char *route; /* with a %s where `name` goes, if there is one */
    const char *name;
    const char *const *options[2]; /* two lists, each NULL or ending with NULL */
    struct source *parts[3];       /* a, b and c of a form */
    struct source *body;           /* or the whole body */
};

void client_note_error(struct matmul_client *client, const char *code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define client_fail(...) (client_note_error(__VA_ARGS__), false)

/* Fills reply->body from a 2xx reply, whose headers transport_header() then gives. Anything else is an error. */
bool transport_exchange(struct matmul_client *client, const struct exchange *exchange, struct matmul_reply *reply);

/* "" if the reply did not have it. */
const char *transport_header(struct matmul_client *client, const char *name);

#pragma GCC visibility pop
