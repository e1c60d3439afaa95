/* Turns a draft into a step. The operation chooses the types, and calls back here to have each operand read. */
#pragma once

#include "wire/request/draft.h"

/* Resolves the operands, settles types and defaults, and adds the step that the draft describes. */
bool draft_add_step(struct draft *draft, struct graph *graph, struct error *err);

/* Reports the errors that the options read so far already show, whatever follows them. */
bool draft_check_options(const struct draft *draft, struct error *err);
