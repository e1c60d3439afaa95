/* Checks a search's reply on the host, in doubles. */
#pragma once

#include "check/verify.h"

/* Saturates at INT64_MAX instead of overflowing. */
int64_t verify_search_workspace_bytes(const struct problem *problem);

/* Every query's scores must be right and in order, and its rows distinct and not masked. For a few queries, which the
   seed chooses, no other row may be better. A right reply never fails; a wrong one is a verification_failed. */
bool verify_search(const struct verification *verification, struct error *err);
