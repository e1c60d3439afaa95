/* What libmicrohttpd leaves to its caller of RFC 9112: where a request ends, and what it is addressed to. */
#pragma once

#include "http/net/exchange.h"

enum { AUTHORITY_MAX = 279 };

/* Sets exchange->content_length. Fails if a proxy in front might have read the headers otherwise; the connection must
   then close, since nobody knows where the next request begins. */
bool framing_read(struct exchange *exchange, struct error *err);

/* The path of a target. For an absolute one, such as http://localhost:8080/healthz, it also copies the authority, which
   stands in for Host; otherwise that is left empty. */
const char *framing_split_target(const char *target, char authority[AUTHORITY_MAX + 1]);
