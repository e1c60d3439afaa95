/* The values of HTTP and MIME headers: "kind; name=value; ...". */
#pragma once

#include "base/text.h"
#include "request/request.h"

/* Returns the part before the parameters, such as "text/csv". */
struct text header_kind(struct text value);

/* Finds a parameter's value, and strips its quotes. */
bool header_parameter(struct text value, const char *name, struct text *parameter);

/* The formats that an Accept header likes best, as bits (1 << format); zero if it refuses them all. */
unsigned header_accepted_formats(struct text accept);
