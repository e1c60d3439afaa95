/* Accepts connections on the first network thread, holds them to the cap, and spreads them over all the threads. */
#pragma once

#include "http/net/loop.h"

/* Starts or stops watching the listener. */
void acceptor_listen(struct loop *loop, bool wanted);

/* When the listener is readable. */
void acceptor_accept(struct loop *loop);
