/* Accepts connections on the first network thread, enforces max_connections, and gives each new connection to the
   thread that has the fewest. */
#pragma once

#include "http/net/loop.h"

/* Starts or stops watching the listener. */
void acceptor_listen(struct loop *loop, bool wanted);

/* Call this when the listening socket is readable. */
void acceptor_accept(struct loop *loop);
