/* Delimited text. An input is a line with the route, one with the query, then the body. */
#include "fuzz/harness.h"

#include "wire/reply/reply.h"

/* What was read must be the same after it is written as CSV and read again. */
static void require_csv_round_trip(const struct view *matrix)
{
    struct reply_body body;
    struct decoded again;
    if (matrix->dtype != DTYPE_F64 || matrix->rank != 2 || view_element_count(matrix) == 0 ||
        !view_is_contiguous(matrix) || view_size_bytes(matrix) != (int64_t)matrix->blob->size_bytes)
        return;
    REQUIRE(reply_render_matrix("m", matrix, FORMAT_CSV, &heap_allocator, &body, &again.err));
    struct text text = fuzz_text(body.parts[0].data, body.parts[0].size_bytes);
    REQUIRE(decode_call(&(struct call){.goal = DECODE_MATRIX, .query = text_of("header=false"), .body = text}, &again));
    const struct view *read = operand_of(&again.request, OPERAND_A);
    struct view expected = view_contiguous(DTYPE_F64, 2, matrix->shape);
    expected.blob = matrix->blob;
    REQUIRE(views_are_identical(&expected, read));
    request_release(&again.request);
    reply_body_release(&body);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct text input = fuzz_text(data, size_bytes);
    struct call call = fuzz_take_route(&input);
    call.query = text_take_until(&input, '\n');
    call.body = input;
    fuzz_call(call);
    struct decoded decoded;
    call.max_body_bytes = 1 << 17;
    if (call.goal == DECODE_MATRIX && !memchr(input.at, '{', text_length(input)) && decode_call(&call, &decoded)) {
        require_csv_round_trip(operand_of(&decoded.request, OPERAND_A));
        request_release(&decoded.request);
    }
    return 0;
}
