/* The bearer tokens in the token file. Any thread may use them. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct tokens;

/* `path` must outlive the result. A file with no token is an error. */
struct tokens *tokens_create(const char *path, struct error *err);
void tokens_destroy(struct tokens *tokens);

/* On failure the old tokens stay. An emptied file revokes them all. */
bool tokens_reload(struct tokens *tokens, int *count, struct error *err);

/* The comparison takes constant time, so its duration does not reveal which bytes match. */
bool tokens_contain(struct tokens *tokens, const char *candidate, size_t length);
