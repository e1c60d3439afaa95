/* Every route that the daemon serves. */
#pragma once

#include "http/net/router.h"

extern const struct route route_table[];
