/* Callers that speak HTTP by hand, and daemons that must refuse to start. */
#pragma once

#include "support/suite.h"

#define SMALL_PRODUCT "{\"a\": [[1,2,3],[4,5,6]], \"b\": [[7],[8],[9]]}"
#define SMALL_RESULT "[[50],[122]]"

/* A socket that the arena closes; peer_close() does so sooner. */
int *peer_open(const struct daemon *daemon);
void peer_close(int *peer);

/* A request's line and headers. `extra` is more header lines, each ending with CRLF. */
struct bytes request_head(const char *method, const char *path, int64_t content_length, const char *extra);

/* A new connection that has sent these bytes. */
int *peer_sending(const struct daemon *daemon, struct bytes bytes);

/* Whether the daemon has closed it; does not wait. */
bool peer_is_closed(const int *peer);

/* The header must be there, with this value. */
void expect_header(struct reply reply, const char *name, const char *value);

/* Runs the daemon with these flags, and expects this exit status and a log that holds `mention`. */
void expect_exit(const char *const *flags, int status, const char *mention);
