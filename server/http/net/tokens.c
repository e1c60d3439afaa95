#include "http/net/tokens.h"

#include <ctype.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "base/text_file.h"

enum { TOKEN_WORDS = 128, TOKEN_MAX_BYTES = TOKEN_WORDS * sizeof(uint64_t), TOKEN_MAX_COUNT = 4096 };

/* A token is padded with zeros, so that the time of a comparison does not depend on its length either. */
struct token {
    uint64_t words[TOKEN_WORDS];
};

struct token_list {
    struct token *at;
    int count;
};

struct tokens {
    const char *path;
    pthread_rwlock_t lock; /* comparing with many tokens takes long, so threads must not queue for it */
    struct token_list list;
};

static bool append(struct token_list *list, const char *text, struct error *err)
{
    size_t length = 0;
    while (isgraph((unsigned char)text[length]))
        length++;
    if (text[length])
        return error_set(err, ERROR_BAD_REQUEST, "a token is ASCII with no spaces, alone on its line");
    if (length > TOKEN_MAX_BYTES || list->count == TOKEN_MAX_COUNT)
        return error_set(err, ERROR_BAD_REQUEST, "the limits are %d tokens of %d bytes", TOKEN_MAX_COUNT,
                         TOKEN_MAX_BYTES);
    if (!LIST_MAKE_ROOM(&list->at, list->count))
        return error_out_of_memory(err);
    list->at[list->count] = (struct token){0};
    memcpy(&list->at[list->count++], text, length);
    return true;
}

static bool read_list(const char *path, struct token_list *list, struct error *err)
{
    char *text = text_file_read(path, "token_file", err), *rest = text;
    bool valid = text != NULL;
    for (int number = 1; valid && rest; number++) {
        const char *line = text_trim(strsep(&rest, "\n"));
        if (*line && *line != '#' && !append(list, line, err))
            valid = error_set(err, err->code, "token_file '%s', line %d: %s", path, number, err->detail);
    }
    free(text);
    return valid;
}

bool tokens_reload(struct tokens *tokens, int *count, struct error *err)
{
    struct token_list list = {0};
    bool valid = read_list(tokens->path, &list, err);
    *count = list.count;
    if (valid) {
        pthread_rwlock_wrlock(&tokens->lock);
        struct token_list old = tokens->list;
        tokens->list = list;
        pthread_rwlock_unlock(&tokens->lock);
        list = old;
    }
    free(list.at);
    return valid;
}

struct tokens *tokens_create(const char *path, struct error *err)
{
    struct tokens *tokens = calloc(1, sizeof *tokens);
    if (!tokens) {
        (void)error_out_of_memory(err);
        return NULL;
    }
    tokens->path = path;
    /* Otherwise a steady stream of requests could put off a revocation for ever. */
    tokens->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    int count;
    if (tokens_reload(tokens, &count, err) &&
        (count > 0 || error_set(err, ERROR_BAD_REQUEST, "token_file '%s' holds no token", path)))
        return tokens;
    tokens_destroy(tokens);
    return NULL;
}

void tokens_destroy(struct tokens *tokens)
{
    if (!tokens)
        return;
    pthread_rwlock_destroy(&tokens->lock);
    free(tokens->list.at);
    free(tokens);
}

bool tokens_contain(struct tokens *tokens, const char *candidate, size_t length)
{
    if (length > TOKEN_MAX_BYTES)
        return false;
    struct token padded = {0};
    memcpy(&padded, candidate, length);
    int matches = 0;
    pthread_rwlock_rdlock(&tokens->lock);
    for (int i = 0; i < tokens->list.count; i++) {
        volatile uint64_t difference = 0; /* so that the compiler cannot stop at the first one */
        for (int word = 0; word < TOKEN_WORDS; word++)
            difference |= padded.words[word] ^ tokens->list.at[i].words[word];
        matches += difference == 0;
    }
    pthread_rwlock_unlock(&tokens->lock);
    return matches > 0;
}
