/* Calls to a daemon through libcurl, on one kept-alive connection a thread; and plain sockets, for what curl refuses.
 */
#pragma once

#include <cjson/cJSON.h>

#include "support/daemon.h"

struct part {
    const char *name;
    struct bytes contents;
};

/* PARTS({"a", npy_encode(a)}, {"alpha", bytes_of("2")}) */
#define PARTS(...) ((const struct part[]){__VA_ARGS__, {0}})

struct call {
    const char *method; /* POST with a body or parts, else GET */
    const char *path;   /* with the query */
    struct bytes body;
    const struct part *parts;
    const char *const *headers; /* LIST("Accept: application/json"); "Name:" removes one that curl adds */
    bool may_fail;              /* no reply gives status 0, instead of failing the test */
};

struct reply {
    int status;
    struct bytes body;
    const char *headers;
    const cJSON *json; /* NULL unless the Content-Type is JSON */
    const char *path;
};

/* Takes the fields of struct call: CALL(daemon, .path = "/v1/matmul", .body = npy). */
#define CALL(daemon, ...) http_call(daemon, (struct call){__VA_ARGS__})

struct reply http_call(const struct daemon *daemon, struct call call);
struct reply http_get(const struct daemon *daemon, const char *path);
struct reply http_post(const struct daemon *daemon, const char *path, struct bytes body);
struct reply http_put(const struct daemon *daemon, const char *path, struct bytes body);
struct reply http_delete(const struct daemon *daemon, const char *path);

/* Text with each ' turned into ", to keep JSON readable in C. */
struct bytes json(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* NULL when absent. */
const char *reply_header(struct reply reply, const char *name);

/* A path is keys and indices between dots: "devices.0.name". The first gives NULL when absent; the others fail. */
const cJSON *reply_field(struct reply reply, const char *path);
double reply_number(struct reply reply, const char *path);
const char *reply_string(struct reply reply, const char *path);

/* A number from /v1/status, and a sample from /metrics named with its labels. */
int64_t daemon_status(const struct daemon *daemon, const char *field);
double daemon_metric(const struct daemon *daemon, const char *sample);

/* Each returns the reply. */
struct reply expect_status(struct reply reply, int status);

/* A well-formed problem document whose detail holds `mention`. */
struct reply expect_error(struct reply reply, int status, const char *code, const char *mention);

/* A 2xx with a field whose text, less white space, is exactly this: expect_field(reply, "data", "[[1,'NaN']]"). */
struct reply expect_field(struct reply reply, const char *name, const char *value);

void expect_text(const char *whole, const char *part);

/* Close the descriptor. */
int socket_open(const struct daemon *daemon);

/* False if the daemon closed the connection first. */
bool socket_send(int socket, struct bytes bytes);

/* One reply with a Content-Length, or none; status 0 if the connection ends first. */
struct reply socket_read_reply(int socket);
