/* .npz, safetensors and gzip. An input is a line with the route, one with the query, one that is "gzip" for that
   Content-Encoding, then the body. */
#include "fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct text input = fuzz_text(data, size_bytes);
    struct call call = fuzz_take_route(&input);
    call.query = text_take_until(&input, '\n');
    call.is_gzipped = text_is(text_take_until(&input, '\n'), "gzip");
    call.body = input;
    fuzz_call(call);
    return 0;
}
