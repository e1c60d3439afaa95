/* The token file. An input is its text. */
#include "fuzz/harness.h"

#include <math.h>
#include <stdlib.h>

#include "http/net/token_file.h"

static void check_token(const struct token_file *file, const struct token *token)
{
    struct error err;
    const struct token *found = token_file_find(file, text_of(token->secret));
    REQUIRE(found && strcmp(found->secret, token->secret) == 0 && strcmp(found->name, token->name) == 0);
    REQUIRE(found->identity.is_read_only == token->identity.is_read_only &&
            found->identity.shares == token->identity.shares);
    REQUIRE(*token->secret && *token->secret != '#' && !strpbrk(token->secret, " \t\r\n"));
    REQUIRE(caller_name_check(token->name, &err) && *token->name != '.' && !strpbrk(token->name, "/\"\\"));
    REQUIRE(!(token->quantities[TOKEN_WEIGHT] <= 0) && !(token->quantities[TOKEN_STORE] < 0));
    for (int i = 0; i < TOKEN_QUANTITY_COUNT; i++) {
        REQUIRE(!(token->quantities[i] > 0x1p60));
        for (const struct token *other = file->tokens; other < token; other++)
            REQUIRE(strcmp(other->name, token->name) != 0 || other->quantities[i] == token->quantities[i] ||
                    (isnan(other->quantities[i]) && isnan(token->quantities[i])));
    }
    struct text shorter = {token->secret, token->secret + strlen(token->secret) - 1};
    found = token_file_find(file, shorter);
    REQUIRE(!found || text_is(shorter, found->secret));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct error err = {0};
    char *text = strndup((const char *)data, size_bytes);
    REQUIRE(text);
    struct token_file *file = token_file_parse(text, size_bytes, &err);
    REQUIRE(file || (err.code == ERROR_BAD_REQUEST && text_starts_with(text_of(err.detail), "line ")));
    for (int i = 0; file && i < file->count; i++)
        check_token(file, &file->tokens[i]);
    token_file_destroy(file);
    return 0;
}
