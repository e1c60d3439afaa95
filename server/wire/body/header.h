/* The values of HTTP and MIME headers: "kind; name=value; ...". */
#pragma once

#include "base/text.h"
#include "request/request.h"

/* What comes before the parameters. */
struct text header_kind(struct text value);

/* Finds a parameter, without its quotes. */
bool header_parameter(struct text value, const char *name, struct text *parameter);

/* The formats that an Accept header likes best, as bits (1 << format); zero if it refuses them all. */
unsigned header_accepted_formats(struct text accept);
