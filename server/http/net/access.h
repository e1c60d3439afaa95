/* Decides who may call. The Host and Origin rules keep a web page from using its visitor's daemon, whether by a
   cross-site request or by DNS rebinding. Bearer tokens keep out everyone else. */
#pragma once

#include "http/net/exchange.h"

/* Checks at start-up that each entry of allow_origins is an origin as a browser would send it. Accepts NULL. */
bool access_check_origins(const char *allow_origins, struct error *err);

/* Applies the Host and Origin rules. For an Origin in allow_origins, it sets exchange->shared_origin. */
bool access_check_site(struct exchange *exchange, const char *host, struct error *err);

bool access_check_token(const struct exchange *exchange, struct error *err);
