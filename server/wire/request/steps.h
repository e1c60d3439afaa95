/* A list of steps. Each is drafted as its own route's request would be, and lowered before the next can use it. */
#pragma once

#include "wire/request/draft.h"

/* The same for each step of a DECODE_STEPS draft, which it also lowers. */
bool draft_add_listed_steps(struct draft *draft, struct request *request, struct error *err);
