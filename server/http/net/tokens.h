/* The tokens that are in force, and the callers that they stand for. Any thread, but only one loads them. */
#pragma once

#include <pthread.h>

#include "http/net/token_file.h"

struct tokens {
    pthread_rwlock_t lock;
    struct token_file *file;
};

struct token_file *tokens_read(const char *path, struct error *err);

/* Puts the file in force with its callers' quotas and weights, or else the old one stays. Takes it over either way. */
bool tokens_apply(struct tokens *tokens, struct token_file *file, struct callers *callers, struct error *err);

/* After true, the identity holds a reference. */
bool tokens_identify(struct tokens *tokens, struct text secret, struct identity *identity);
