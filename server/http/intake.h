/* Everything that is decided from a request's headers, before its body is read or memory is spent on it. */
#pragma once

#include "http/exchange.h"

/* Finds the route, applies the access rules and limits, and makes the decoder if the route takes a body.
   `host` is NULL if the request names none. */
bool intake_request(struct exchange *exchange, const char *host, const char *path, struct error *err);

/* Makes exchange->decoder and gives it the query. On the loop's thread. */
bool intake_decoder(struct exchange *exchange, enum decoder_goal goal, struct error *err);

/* Whether a chunked body is empty shows only when it arrives, so that is checked then. */
bool intake_allows_body(const struct route *route, struct error *err);
