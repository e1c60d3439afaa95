/* What the fuzz targets share. An input is a few lines of text that set up the call, then its body. */
#pragma once

#include "unit/decoding.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes);

static inline struct text fuzz_text(const uint8_t *data, size_t size_bytes)
{
    return (struct text){(const char *)data, (const char *)data + size_bytes};
}

/* Ends the process, so that libFuzzer keeps the input. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition))
_Noreturn void fuzz_fail(const char *condition);

/* Takes a line that names the route: "add", "einsum", "search", "steps", "put", "get", or anything else for matmul. */
struct call fuzz_take_route(struct text *input);

/* Takes a line as a header's value. */
const char *fuzz_take_header(struct text *input, char *value, size_t size_bytes);

/* Decodes the call whole and in pieces, requires the same outcome, and then uses all that was decoded. */
void fuzz_call(struct call call);

/* Lowers a graph, and requires that its loops stay inside values that exist by then. */
void fuzz_lower(struct graph *graph);
