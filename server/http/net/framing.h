/* The parts of RFC 9112 that libmicrohttpd leaves to its user: where a request ends, and which host it is for. */
#pragma once

#include "http/net/exchange.h"

enum { AUTHORITY_MAX = 279 };

/* Sets exchange->content_length. Fails if a proxy might have read the headers differently, which would allow request
   smuggling. The connection must then close, since nobody knows where the next request begins. */
bool framing_read(struct exchange *exchange, struct error *err);

/* Returns the path of a request's target. If the target is absolute, as http://localhost:8080/healthz is, its authority
   is copied too, and takes the place of the Host header. Otherwise `authority` is left empty. */
const char *framing_split_target(const char *target, char authority[AUTHORITY_MAX + 1]);
