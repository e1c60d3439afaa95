/* The bearer tokens of the token file. Any thread. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct tokens;

/* Borrows `path`. A file with no token is an error. */
struct tokens *tokens_create(const char *path, struct error *err);
void tokens_destroy(struct tokens *tokens);

/* On failure the old tokens stay. An emptied file revokes them all. */
bool tokens_reload(struct tokens *tokens, int *count, struct error *err);

/* Takes the same time whichever bytes match. */
bool tokens_contain(struct tokens *tokens, const char *candidate, size_t length);
