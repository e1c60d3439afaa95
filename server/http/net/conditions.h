/* Conditional requests: ETag, If-Match and If-None-Match (RFC 9110, section 13). An entity tag is the version of a
   stored matrix, in hexadecimal. */
#pragma once

#include <stdint.h>

#include "base/error.h"

enum { MAX_LISTED_TAGS = 16 };

/* The tags of one header, or all zeros if it is absent. Tags that this daemon cannot have made are left out, since they
   match nothing. */
struct tag_list {
    bool is_given, is_any;
    int count;
    uint64_t versions[MAX_LISTED_TAGS];
};

struct conditions {
    struct tag_list if_match, if_none_match;
};

struct tag_text {
    char text[sizeof "\"0123456789abcdef\""];
};
struct tag_text tag_text(uint64_t version);

/* Pass NULL for a header that is absent. */
bool conditions_parse(struct conditions *conditions, const char *if_match, const char *if_none_match,
                      struct error *err);

/* A version of zero means that there is no such matrix. */
bool tag_list_has(const struct tag_list *list, uint64_t version);

/* The check of a struct store_condition, with a struct conditions as its context. Fails with precondition_failed. */
bool conditions_check(const void *conditions, const char *name, uint64_t version, struct error *err);
