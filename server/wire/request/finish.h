/* From a complete draft to a request. */
#pragma once

#include "wire/request/draft.h"

/* Moves it all into the request. */
bool draft_finish(struct draft *draft, struct request *request, struct error *err);
