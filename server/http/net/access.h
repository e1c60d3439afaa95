/* Decides who may call. The Host and Origin rules keep a web page from using its visitor's daemon, whether by a
   cross-site request or by DNS rebinding. Bearer tokens keep out everyone else, and say who calls. */
#pragma once

#include "http/net/exchange.h"

/* Checks at start-up that each entry of allow_origins is an origin as a browser would send it. Accepts NULL. */
bool access_check_origins(const char *allow_origins, struct error *err);

/* Applies the Host and Origin rules. For an Origin in allow_origins, it sets exchange->shared_origin. */
bool access_check_site(struct exchange *exchange, const char *host, struct error *err);

/* Who a new connection comes from, where there are no tokens; otherwise nobody. It holds a reference. */
struct identity access_identify_peer(const struct service *service, int fd, const struct sockaddr_storage *peer);

/* Sets exchange->account from the token or the peer, and from the header Matmul-Caller. */
bool access_identify(struct exchange *exchange, struct error *err);
