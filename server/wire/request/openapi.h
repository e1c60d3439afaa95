/* Builds /openapi.json. Parameters, operations and errors come from their tables, and everything else from a document
   that is written by hand, http/assets/openapi.json. */
#pragma once

#include "wire/reply/writer.h"
#include "wire/request/setup.h"

struct openapi_route {
    const char *method, *path;
    bool is_public;
    bool has_options; /* those of this goal and this operation, which may be NULL */
    enum decoder_goal goal;
    const struct operation *operation;
};

/* Writes the whole document: `handwritten`, completed for these routes. */
void openapi_write(struct writer *writer, const char *handwritten, const struct openapi_route *routes, int route_count);
