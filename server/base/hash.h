/* A hash of text for tables. With a secret seed, nobody can choose texts that collide. */
#pragma once

#include <errno.h>
#include <sys/random.h>

#include "base/error.h"
#include "base/random.h"
#include "base/text.h"

static inline bool hash_choose_seed(uint64_t *seed, struct error *err)
{
    return getrandom(seed, sizeof *seed, 0) == sizeof *seed ||
           error_set(err, ERROR_INTERNAL, "cannot get random bytes: %s", strerror(errno));
}

static inline uint64_t hash_text(uint64_t seed, struct text text)
{
    for (uint64_t word; !text_is_empty(text); seed = random_next(&(uint64_t){seed ^ word})) {
        struct text bytes = text_take_bytes(&text, sizeof word);
        word = 0;
        memcpy(&word, bytes.at, text_length(bytes));
    }
    return seed;
}
