/* Reads a list of steps. Each gets a draft of its own, and is lowered at once, since the next may need its shape. */
#pragma once

#include "wire/request/draft.h"

/* Adds and lowers every step of a DECODE_STEPS draft. */
bool draft_add_listed_steps(struct draft *draft, struct request *request, struct error *err);
