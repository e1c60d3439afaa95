/* The token file's lines, and finding a token among them. */
#pragma once

#include "base/caller.h"
#include "base/text.h"

enum { TOKEN_MAX_BYTES = 1024, TOKEN_MAX_COUNT = 4096 };

enum token_quantity { TOKEN_STORE, TOKEN_MEMORY, TOKEN_WEIGHT, TOKEN_QUANTITY_COUNT };

struct token {
    const char *secret, *name; /* in the file's text */
    uint64_t hash;
    int line_number;
    double quantities[TOKEN_QUANTITY_COUNT]; /* its caller's, from whichever line gives them; NAN if none does */
    struct identity identity;                /* the caller is NULL, or a reference that is put here later */
};

struct token_file {
    char *text;
    int count;
    uint64_t seed;
    struct token tokens[TOKEN_MAX_COUNT];
    const struct token *slots[2 * TOKEN_MAX_COUNT]; /* a hash table of those */
};

/* Takes over the text either way. A message never quotes what might be a token. */
struct token_file *token_file_parse(char *text, uint64_t seed, struct error *err);

/* Accepts NULL. */
void token_file_destroy(struct token_file *file);

/* NULL if there is none. Its time tells nothing of which bytes match. */
const struct token *token_file_find(const struct token_file *file, struct text secret);
