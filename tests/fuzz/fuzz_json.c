/* JSON bodies and operands. An input is a line with the route, then the body. */
#include "fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct text input = fuzz_text(data, size_bytes);
    enum decoder_goal goal = fuzz_take_goal(&input);
    fuzz_call((struct call){.goal = goal, .body = input});
    return 0;
}
