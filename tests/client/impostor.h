/* Loopback servers that are not the daemon. Each lasts as long as the arena, and each function returns its URL. */
#pragma once

#include "support/suite.h"

/* Answers every request with these bytes, and hangs up. */
const char *impostor_start(struct bytes reply);

/* A port that is taken, but where nothing listens. */
const char *impostor_refusing(void);
