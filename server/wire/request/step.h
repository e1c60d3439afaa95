/* From a draft to a step. The operation settles the types, and asks here for each operand to be read. */
#pragma once

#include "wire/request/draft.h"

/* Resolves the operands, settles types and defaults, and adds the step that the draft describes. */
bool draft_add_step(struct draft *draft, struct graph *graph, struct error *err);

/* What can be refused from the options so far, whatever follows. */
bool draft_check_options(const struct draft *draft, struct error *err);
