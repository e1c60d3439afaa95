/* .npy bodies. An input is a line with the route, one with the query, then the body after its first magic. */
#include "fuzz/harness.h"

#include <stdlib.h>

#include "array/npy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct text input = fuzz_text(data, size_bytes);
    struct call call = fuzz_take_route(&input);
    call.query = text_take_until(&input, '\n');
    char *body = malloc(NPY_MAGIC_BYTES + text_length(input));
    REQUIRE(body);
    call.body = (struct text){body, mempcpy(mempcpy(body, "\x93NUMPY", NPY_MAGIC_BYTES), input.at, text_length(input))};
    fuzz_call(call);
    free(body);
    return 0;
}
