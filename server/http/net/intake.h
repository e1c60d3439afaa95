/* Takes a request in. Whatever can be decided from its headers is decided before the body is read, and before any
   memory is spent on it. */
#pragma once

#include "http/net/exchange.h"

/* Some clients read nothing until they have sent the whole body. So that they still see a refusal, up to this much of a
   refused body is read and dropped. */
#define DISCARD_MAX_BYTES ((int64_t)4 << 30)

/* Finds the route, applies the access rules and limits, and makes the decoder if the route takes a body. A request that
   is refused gets its reply here. Returns false if that reply must go out now, with the body unread. */
bool intake_headers(struct exchange *exchange, const char *method, const char *target);

/* Feeds a piece of the body to the decoder. Returns false once too much of a refused body has come. */
bool intake_body(struct exchange *exchange, const char *data, size_t size_bytes);

/* Makes exchange->decoder and gives it the query. Call it on the network thread. */
bool intake_decoder(struct exchange *exchange, enum decoder_goal goal, struct error *err);
