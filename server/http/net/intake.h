/* Everything that is decided from a request's headers, before its body is read or memory is spent on it. */
#pragma once

#include "http/net/exchange.h"

/* The most to throw away of a refused body, for the sake of clients that read nothing until they have sent it all. */
#define DISCARD_MAX_BYTES ((int64_t)4 << 30)

/* Finds the route, applies the access rules and limits, and makes the decoder if the route takes a body. A request that
   is refused gets its reply here. Returns false if that reply must go out now, with the body unread. */
bool intake_headers(struct exchange *exchange, const char *method, const char *target);

/* Feeds a piece of the body to the decoder. Returns false once too much of a refused body has come. */
bool intake_body(struct exchange *exchange, const char *data, size_t size_bytes);

/* Makes exchange->decoder and gives it the query. On the loop's thread. */
bool intake_decoder(struct exchange *exchange, enum decoder_goal goal, struct error *err);
