/* The soak's requests. Each checks its own reply, and ends the program if that is wrong. */
#pragma once

#include "support/reference.h"

/* Stores the matrix that callers share, and has every kernel that the traffic needs compiled. */
void traffic_prepare(const struct daemon *daemon);

/* One random kind of request; returns how many requests that took. A tenth are malformed or dropped midway. */
int traffic_send(const struct daemon *daemon, int caller, uint64_t *seed);
