/* A network thread. In each round it waits for events, runs what other threads have posted, and lets libmicrohttpd read
   and write. */
#pragma once

#include "http/net/loop.h"

struct loop *network_create(struct service *service, struct error *err);
bool network_start(struct loop *loop, struct error *err);

/* The first closes the thread's connections and waits for it to end. Both accept NULL. */
void network_stop(struct loop *loop);
void network_destroy(struct loop *loop);
