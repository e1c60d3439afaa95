/* Turns a complete draft into a request. */
#pragma once

#include "wire/request/draft.h"

/* Moves the draft's operands and options into the request. */
bool draft_finish(struct draft *draft, struct request *request, struct error *err);
