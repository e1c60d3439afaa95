/* A raw body: the elements of the operands, back to back, with no headers. The operation works out their shapes. */
#pragma once

#include "wire/request/draft.h"

struct raw {
    struct draft *draft;
    struct view views[OPERAND_COUNT]; /* from the query, without blobs; absent if the body cannot hold one */
    int64_t required_bytes;           /* of a and b, unless the query names them */
    int64_t c_bytes;                  /* likewise of c. Only the body's length tells whether c is there */
    struct filler filler;
};

/* Whether the query gives a size that only a raw body has. */
bool raw_is_requested(const struct options *options);

/* Whether the query allows a raw body although it gives no size. The body must then be held until it is complete, and
   raw_recognizes() says whether it is raw. */
bool raw_is_possible(const struct draft *draft);
bool raw_recognizes(const struct draft *draft, struct text body);

/* Call this after the query has been read. */
bool raw_init(struct raw *raw, struct draft *draft, struct error *err);
bool raw_feed(struct raw *raw, struct text input, struct error *err);
bool raw_finish(struct raw *raw, struct error *err);
