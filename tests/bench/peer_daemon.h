/* The daemon as one more peer, so that both sides of a contest go through the same steps. */
#pragma once

#include "bench/client.h"
#include "bench/peer.h"
#include "bench/shapes.h"

/* Each run is a request that names two stored operands; its time is the reply's kernel_ms. The description is the
 * recipe.
 */
struct daemon_peer {
    struct peer peer;
    struct client *client;
    const struct shape *shape;
    char target[200];
    bool holds_queue;
};

/* `route` is a path with a query, perhaps an empty one: "/v1/matmul?". The peer lives in the arena. */
struct peer *daemon_peer_open(const struct daemon *daemon, const char *route, const struct shape *shape,
                              const struct mode *mode, bool holds_queue);
