/* One HTTP exchange with the daemon, with its retries and its errors. */
#pragma once

#include "arrays.h"
#include "connection.h"
#include "regions.h"

#define NPY_CONTENT_TYPE "application/x-npy"

/* Hidden names are prefixed too, since the static library shows them to the linker. */
#pragma GCC visibility push(hidden)

/* Of the latest reply; "" if it did not have one. */
struct reply_headers {
    char content_type[64], dtype[16], device[16], kernel[16], etag[64], timings[512];
};

struct matmul_client {
    CURL *curl;
    char *url, *unix_socket, *token, *ca_file;
    struct connection connection;
    bool is_loopback, has_connected;
    double retry_s;
    matmul_progress *progress;
    void *progress_context;
    int64_t shared_sent_bytes, shared_total_bytes; /* what a call copies to a region; progress shows it for the body */
    struct matmul_error error;
    size_t needed_bytes; /* with the error, if the region for an out with no shape was too small; else zero */
    struct reply_headers headers;
    struct client_regions regions;
};

enum { PART_LABEL_BYTES = 160 };

/* An operand's bytes, read by libcurl from where the caller has them. */
struct source {
    char label[PART_LABEL_BYTES]; /* its name in a form */
    char header[ARRAY_HEADER_BYTES];
    size_t header_bytes, data_bytes, position;
    const char *data;
    struct matmul_array array; /* the same as an array, or zeroed if it is not known to be one */
    bool is_addend;            /* it is c */
};

enum { EXCHANGE_OPTION_LISTS = 3 };

struct exchange {
    const char *method;
    const char *route; /* with a %s where `name` goes, if there is one */
    const char *name;
    const char *const *options[EXCHANGE_OPTION_LISTS]; /* each NULL or ending with NULL; the last is sharing.c's */
    struct source *parts;                              /* of a form */
    int part_count;
    struct source *body; /* or the whole body */
    bool is_final;       /* a refusal is not retried */
    bool is_repeatable;  /* carrying it out twice does no harm, as with any GET */
};

void matmul_client_note_error(struct matmul_client *client, const char *code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define client_fail(...) (matmul_client_note_error(__VA_ARGS__), false)

/* Fills reply->body and client->headers from a 2xx reply. Anything else is an error. */
bool matmul_transport_exchange(struct matmul_client *client, const struct exchange *exchange,
                               struct matmul_reply *reply);

#pragma GCC visibility pop
