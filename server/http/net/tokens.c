#include "http/net/tokens.h"

#include <math.h>

#include "base/hash.h"
#include "base/text_file.h"

struct token_file *tokens_read(const char *path, struct error *err)
{
    uint64_t seed;
    char *text = hash_choose_seed(&seed, err) ? text_file_read(path, "token_file", err) : NULL;
    struct token_file *file = text ? token_file_parse(text, seed, err) : NULL;
    if (text && !file)
        error_format(err, err->code, "token_file '%s', %s", path, err->detail);
    return file;
}

static void set_quantities(struct caller *caller, const double *quantities)
{
    caller->store_quota_bytes = isnan(quantities[TOKEN_STORE]) ? INT64_MAX : (int64_t)quantities[TOKEN_STORE];
    caller->memory_quota_bytes = isnan(quantities[TOKEN_MEMORY]) ? INT64_MAX : (int64_t)quantities[TOKEN_MEMORY];
    caller->weight = isnan(quantities[TOKEN_WEIGHT]) ? 1 : quantities[TOKEN_WEIGHT];
}

static bool names(const struct token_file *file, const struct caller *caller, bool as_sharing)
{
    for (int i = 0; i < file->count; i++)
        if (file->tokens[i].identity.caller == caller && (!as_sharing || file->tokens[i].identity.shares))
            return true;
    return false;
}

bool tokens_apply(struct tokens *tokens, struct token_file *file, struct callers *callers, struct error *err)
{
    for (int i = 0; i < file->count; i++) {
        if (!(file->tokens[i].identity.caller = callers_get(callers, file->tokens[i].name, err))) {
            token_file_destroy(file);
            return false;
        }
    }
    for (int i = 0; i < file->count; i++) {
        struct caller *caller = file->tokens[i].identity.caller;
        set_quantities(caller, file->tokens[i].quantities);
        caller->shares = names(file, caller, true);
    }
    pthread_rwlock_wrlock(&tokens->lock);
    struct token_file *old = tokens->file;
    tokens->file = file;
    pthread_rwlock_unlock(&tokens->lock);
    for (int i = 0; old && i < old->count; i++) {
        struct caller *caller = old->tokens[i].identity.caller;
        if (!names(file, caller, false)) {
            set_quantities(caller, (const double[]){NAN, NAN, NAN});
            caller->shares = false;
        }
    }
    token_file_destroy(old);
    return true;
}

bool tokens_identify(struct tokens *tokens, struct text secret, struct identity *identity)
{
    pthread_rwlock_rdlock(&tokens->lock);
    const struct token *token = token_file_find(tokens->file, secret);
    if (token) {
        *identity = token->identity;
        caller_retain(identity->caller);
    }
    pthread_rwlock_unlock(&tokens->lock);
    return token;
}
