/* Assertions on what the decoder accepts and refuses. */
#include "unit/wire_checks.h"

#include <stdio.h>

#include "array/convert.h"
#include "wire/text/array_printer.h"

static uint64_t split_count(const struct call *call)
{
    return text_length(call->body) < 4096 ? 24 : 1;
}

/* Fails each allocation in turn; a sanitizer build shows any leak. */
static void assert_survives_failed_allocations(struct call call)
{
    for (int fail_at = 1;; fail_at++) {
        struct counting_allocator memory = counting_allocator(SIZE_MAX);
        struct decoded decoded;
        memory.fail_at = fail_at;
        call.allocator = &memory.allocator;
        if (decode_call(&call, &decoded)) {
            assert_true(memory.calls < fail_at);
            request_release(&decoded.request);
            return;
        }
        assert_int_equal(decoded.err.code, ERROR_OVERLOADED);
    }
}

struct request assert_accepted(struct call call)
{
    struct decoded whole, split;
    if (!decode_call(&call, &whole))
        fail_msg("%.*s?%.*s: %s", TEXT_QUOTED(call.body), TEXT_QUOTED(call.query), whole.err.detail);
    assert_survives_failed_allocations(call);
    for (call.split_seed = 1; call.split_seed <= split_count(&call); call.split_seed++) {
        call.chunked = call.split_seed % 2;
        assert_true(decode_call(&call, &split));
        for (int i = 0; i < OPERAND_COUNT; i++)
            assert_true(views_are_identical(operand_of(&whole.request, i), operand_of(&split.request, i)));
        request_release(&split.request);
    }
    return whole.request;
}

void assert_refused(struct call call, enum error_code code, const char *detail_part)
{
    struct decoded decoded;
    if (decode_call(&call, &decoded))
        fail_msg("accepted what should fail with: %s", detail_part);
    if (decoded.err.code != code || !strstr(decoded.err.detail, detail_part))
        fail_msg("expected \"%s\", got %s: %s", detail_part, error_code_name(decoded.err.code), decoded.err.detail);
    for (call.split_seed = 1; call.split_seed <= split_count(&call); call.split_seed++) {
        call.chunked = call.split_seed % 2;
        assert_false(decode_call(&call, &decoded));
    }
}

void append_text(struct buffer *buffer, struct text text)
{
    assert_true(buffer_append(buffer, text, &heap_allocator, &(struct error){0}));
}

struct text joined_body(struct reply_body *body, struct buffer *buffer)
{
    for (int i = 0; i < body->part_count; i++) {
        const char *bytes = body->parts[i].data;
        append_text(buffer, (struct text){bytes, bytes + body->parts[i].size_bytes});
    }
    reply_body_release(body);
    return buffer_text(buffer);
}

void assert_view(const struct view *view, const char *expected)
{
    struct error err;
    assert_true(view_is_present(view));
    struct view copy = view_retain(view);
    assert_true(view_compact(&copy, &heap_allocator, &err));
    struct writer writer = {.allocator = &heap_allocator};
    struct reply_body body;
    write_array(&writer, NULL, &copy);
    assert_true(writer_finish(&writer, &body, &err));
    char actual[1024];
    snprintf(actual, sizeof actual, "%s %s %.*s", dtype_name(view->dtype), view_shape_text(view).text,
             (int)body.parts[0].size_bytes - 1, (const char *)body.parts[0].data);
    reply_body_release(&body);
    view_release(&copy);
    assert_string_equal(actual, expected);
}

void append_npy(struct buffer *buffer, int version, const char *header, size_t padding_bytes, struct text data)
{
    size_t length = strlen(header) + padding_bytes + 1;
    const char prefix[] = {(char)version, 0, (char)length, (char)(length >> 8), (char)(length >> 16), 0};
    append_text(buffer, BYTES("\x93NUMPY"));
    append_text(buffer, (struct text){prefix, prefix + (version == 1 ? 4 : 6)});
    append_text(buffer, text_of(header));
    for (size_t i = 0; i < padding_bytes; i++)
        append_text(buffer, BYTES(" "));
    append_text(buffer, BYTES("\n"));
    append_text(buffer, data);
}
