/* Checks the nonlinear epilogue, an activation or top_k, against the linear output, which is verified already. */
#pragma once

#include "check/reference.h"

/* How much of `workspace` it uses. */
int64_t epilogue_workspace_bytes(const struct problem *problem);

bool epilogue_check(struct reference *reference, const struct verification *verification, void *workspace,
                    struct error *err);
