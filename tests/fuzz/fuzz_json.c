/* JSON bodies and operands. An input is a line with the route, then the body. */
#include "fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct text input = fuzz_text(data, size_bytes);
    struct call call = fuzz_take_route(&input);
    call.body = input;
    fuzz_call(call);
    return 0;
}
