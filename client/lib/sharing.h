/* Exchanges whose large arrays travel in regions, where the daemon is on this host, and otherwise over HTTP. */
#pragma once

#include "transport.h"

/* As matmul_transport_exchange(), for one that has parts. With `out`, the reply's body is a description if the result
   is there already, and otherwise .npy. */
bool matmul_sharing_exchange(struct matmul_client *client, const struct exchange *exchange, struct matmul_reply *reply);
