/* One HTTP exchange with the daemon, with its retries and its errors. */
#pragma once

#include "arrays.h"
#include "state.h"

#define NPY_CONTENT_TYPE "application/x-npy"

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
    struct source *parts;
    int part_count;
    bool is_form;       /* the parts go as multipart/form-data. Otherwise there is at most one, which is the body */
    bool is_final;      /* a refusal is not retried */
    bool is_repeatable; /* carrying it out twice does no harm, as with any GET */

    /* For sharing.c: where a computation's result is wanted. With neither, the reply is left as the options ask. */
    const struct matmul_array *out;
    bool wants_npy;        /* as one .npy file in the reply's body */
    double expected_bytes; /* a rough guess at the result's size */
};

void matmul_client_note_error(struct matmul_client *client, const char *code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define client_fail(...) (matmul_client_note_error(__VA_ARGS__), false)
#define client_out_of_memory(client) client_fail(client, "out_of_memory", "out of memory")

/* Fills reply->body and client->headers from a 2xx reply. Anything else is an error. */
bool matmul_transport_exchange(struct matmul_client *client, const struct exchange *exchange,
                               struct matmul_reply *reply);
