/* Options, Accept and raw bodies. An input is a line each for the route, the query and Accept, then the body. */
#include "fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct text input = fuzz_text(data, size_bytes);
    char accept[200];
    struct call call = fuzz_take_route(&input);
    call.query = text_take_until(&input, '\n');
    call.accept = fuzz_take_header(&input, accept, sizeof accept);
    call.body = input;
    fuzz_call(call);
    return 0;
}
