/* Checks an activation and top_k against the problem's linear output, which has been verified. */
#pragma once

#include "check/reference.h"

/* What it takes from the start of `workspace`. */
int64_t finish_workspace_bytes(const struct problem *problem);

bool finish_check(struct reference *reference, const struct verification *verification, void *workspace,
                  struct error *err);
