/* A raw body: the elements of a, b and perhaps c, back to back, with their sizes in the query. */
#pragma once

#include "wire/request/draft.h"

struct raw {
    struct draft *draft;
    struct view views[OPERAND_COUNT]; /* as the query describes them; no blobs */
    int64_t required_bytes;           /* of a and b */
    int64_t c_bytes;                  /* zero if the query names c */
    struct filler filler;
};

bool raw_is_requested(const struct options *options);

/* For a zeroed struct, after the query. */
bool raw_init(struct raw *raw, struct draft *draft, struct error *err);
bool raw_feed(struct raw *raw, struct text input, struct error *err);
bool raw_finish(struct raw *raw, struct error *err);

/* Checks that stored operands have the sizes that the query gives. */
bool raw_check_request(const struct raw *raw, const struct request *request, struct error *err);
