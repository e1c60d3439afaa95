/* Loopback servers that are not the daemon. Each lasts as long as the arena, and each function returns its URL. */
#pragma once

#include "support/suite.h"

/* Answers every request with these bytes, and hangs up. */
const char *impostor_start(struct bytes reply);

/* Answers a GET with {} and keeps the connection, but hangs up on any other request once it has come. Adds a byte to
   the file for each of those. */
const char *impostor_losing_replies(const char *count_path);

/* A port that is taken, but where nothing listens. */
const char *impostor_refusing(void);
