/* A bare HTTP/1.1 client. libcurl copies each byte on its way, and would be slower than the servers that it timed. */
#pragma once

#include <sys/uio.h>

#include "array/npy.h"
#include "base/error.h"
#include "request/request.h"
#include "support/daemon.h"
#include "tune/sample.h"

enum { MESSAGE_MAX_PIECES = 4 };

/* A request. Its body is borrowed, but for .npy headers, so it must stay where it was built. */
struct message {
    const char *method;
    char target[1024];
    const char *token; /* or NULL */
    struct iovec pieces[MESSAGE_MAX_PIECES];
    int piece_count;
    char npy_headers[2][NPY_WRITTEN_HEADER_MAX_BYTES];
};

void message_begin(struct message *message, const char *method, const char *target_format, ...)
    __attribute__((format(printf, 3, 4)));
void message_add(struct message *message, const void *data, size_t size_bytes);

/* Adds the sample's a or b as a .npy file, in the shape that it is stored in. At most two. */
void message_add_npy(struct message *message, const struct sample *sample, enum operand operand, bool transposed);

size_t message_body_bytes(const struct message *message);

/* One kept-alive connection. It lives in the arena. */
struct client {
    const struct daemon *server;
    int socket;
    char *body; /* of the last reply, followed by a NUL */
    size_t body_bytes, capacity_bytes;
};

struct client *client_open(const struct daemon *server);
void client_reconnect(struct client *client);

bool client_send(struct client *client, const struct message *message, struct error *err);

/* Any status but a 2xx is an error; 422 is `unsupported`. */
bool client_receive(struct client *client, struct error *err);

/* Both, timed from the first byte sent to the last received. */
bool client_call(struct client *client, const struct message *message, double *time_ms, struct error *err);
