/* A network thread: its libmicrohttpd daemons, and the cycle in which it waits for events and handles them. */
#pragma once

#include "http/net/loop.h"

struct loop *network_create(struct service *service, struct error *err);
bool network_start(struct loop *loop, struct error *err);

/* Closes its connections, and waits for the thread. Both accept NULL. */
void network_stop(struct loop *loop);
void network_destroy(struct loop *loop);
