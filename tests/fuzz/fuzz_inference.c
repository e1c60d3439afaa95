/* Inference requests. An input is the body, in which the first newline, if there is one, ends the JSON header. */
#include "fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct text input = fuzz_text(data, size_bytes);
    const char *newline = memchr(input.at, '\n', size_bytes);
    fuzz_call((struct call){
        .goal = DECODE_INFERENCE, .body = input, .inference_header_length = newline ? newline + 1 - input.at : 0});
    return 0;
}
