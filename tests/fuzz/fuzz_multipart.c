/* Multipart bodies. An input is a line with the route, one with the parameters of Content-Type, then the body. */
#include "fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct text input = fuzz_text(data, size_bytes);
    struct call call = fuzz_take_route(&input);
    char content_type[300] = "multipart/form-data;";
    size_t length = strlen(content_type);
    fuzz_take_header(&input, content_type + length, sizeof content_type - length);
    call.content_type = content_type;
    call.body = input;
    fuzz_call(call);
    return 0;
}
