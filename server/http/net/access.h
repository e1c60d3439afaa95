/* Who may call: the Host and Origin rules, which keep web pages from using a visitor's daemon, and bearer tokens. */
#pragma once

#include "http/net/exchange.h"

/* At start-up: each entry of allow_origins must be something that a browser sends. Accepts NULL. */
bool access_check_origins(const char *allow_origins, struct error *err);

/* Sets exchange->shared_origin for an Origin that is listed. */
bool access_check_site(struct exchange *exchange, const char *host, struct error *err);

bool access_check_token(const struct exchange *exchange, struct error *err);
