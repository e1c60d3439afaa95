/* Running a check on each kernel family that the device lists. */
#pragma once

#include "support/suite.h"

#define FOR_EACH_FAMILY(family, daemon)                                                                                \
    for (const char *const *family##_cursor = listed_families(daemon), *(family); ((family) = *family##_cursor);       \
         family##_cursor++)

const char *const *listed_families(const struct daemon *daemon);

/* Whether the reply is a refusal that this family may give: only naive must have integers, and tensor only halves. */
bool family_declined(struct reply reply, const char *family, enum type type);

/* Checks the result, and that this family computed it. False if it declined. */
bool check_on_family(const struct daemon *daemon, struct product product, const char *family);

/* On a CPU each variant of the tiled kernels takes seconds to compile, so there they get f32 only, unless exhaustive.
 */
void check_on_each_family(const struct daemon *daemon, struct product product);

/* Posts a JSON body to `route` once for each family, and expects this text as `data`. */
void expect_data_on_each_family(const struct daemon *daemon, const char *route, const char *body, const char *data);
