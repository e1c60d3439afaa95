/* The JSON writer: commas, escapes and the growth of its blob. */
#include "wire/reply/writer.h"

#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/number.h"
#include "base/utf8.h"
#include "wire/text/array_printer.h"

/* Room for a result's metadata, so that most documents need only one allocation. */
enum { SPARE_BYTES = 768, ESCAPE_MAX_CHARS = 6 };

static char *reserve(struct writer *writer, int64_t size_bytes)
{
    if (writer->failure.code != ERROR_NONE)
        return NULL;
    int64_t needed = saturating_add((int64_t)writer->length, size_bytes);
    if (!writer->blob || (int64_t)writer->blob->size_bytes < needed) {
        int64_t capacity = max_i64(saturating_add(needed, SPARE_BYTES), 2 * (int64_t)writer->length);
        struct view text = view_contiguous(DTYPE_U8, 1, &capacity);
        if (!view_allocate(&text, writer->allocator, &writer->failure))
            return NULL;
        if (writer->blob)
            memcpy(text.blob->data, writer->blob->data, writer->length);
        blob_release(writer->blob);
        writer->blob = text.blob;
    }
    return (char *)writer->blob->data + writer->length;
}

static int64_t quoted_max_bytes(const char *text)
{
    return (int64_t)strlen(text) * ESCAPE_MAX_CHARS + 2;
}

static char *print_quoted(char *at, const char *text)
{
    *at++ = '"';
    while (*text) {
        unsigned char byte = (unsigned char)*text;
        size_t length = utf8_character_length(text);
        if (length == 0 || byte < ' ') {
            at += snprintf(at, ESCAPE_MAX_CHARS + 1, "\\u%04x", length == 0 ? 0xFFFDU : byte);
            length = 1;
        } else {
            if (byte == '"' || byte == '\\')
                *at++ = '\\';
            for (size_t i = 0; i < length; i++)
                *at++ = text[i];
        }
        text += length;
    }
    *at++ = '"';
    return at;
}

char *write_value_start(struct writer *writer, const char *key, int64_t max_bytes)
{
    char *at = reserve(writer, saturating_add(max_bytes, 2 + (key ? quoted_max_bytes(key) : 0)));
    if (at && writer->needs_comma)
        *at++ = ',';
    if (at && key) {
        at = print_quoted(at, key);
        *at++ = ':';
    }
    return at;
}

void write_value_end(struct writer *writer, const char *end)
{
    writer->length = (size_t)(end - (const char *)writer->blob->data);
    writer->needs_comma = true;
}

void write_json(struct writer *writer, const char *key, const char *json)
{
    size_t length = strlen(json);
    char *at = write_value_start(writer, key, (int64_t)length);
    if (at)
        write_value_end(writer, mempcpy(at, json, length));
}

static void write_start(struct writer *writer, const char *key, const char *opener, const char *closer)
{
    write_json(writer, key, opener);
    writer->needs_comma = false;
    writer->closers[writer->depth++] = closer;
}

struct writer writer_of_object(struct allocator *allocator, struct blob *space)
{
    struct writer writer = {.allocator = allocator, .blob = space};
    write_object_start(&writer, NULL);
    return writer;
}

void write_object_start(struct writer *writer, const char *key)
{
    write_start(writer, key, "{", "}");
}

void write_array_start(struct writer *writer, const char *key)
{
    write_start(writer, key, "[", "]");
}

void write_end(struct writer *writer)
{
    writer->needs_comma = false;
    write_json(writer, NULL, writer->closers[--writer->depth]);
}

void write_string(struct writer *writer, const char *key, const char *text)
{
    char *at = write_value_start(writer, key, quoted_max_bytes(text));
    if (at)
        write_value_end(writer, print_quoted(at, text));
}

void write_integer(struct writer *writer, const char *key, int64_t value)
{
    char *at = write_value_start(writer, key, NUMBER_INTEGER_MAX_CHARS);
    if (at)
        write_value_end(writer, number_print_integer(at, value));
}

void write_number(struct writer *writer, const char *key, double value)
{
    char *at = write_value_start(writer, key, NUMBER_DOUBLE_MAX_CHARS);
    if (at)
        write_value_end(writer, print_json_double(at, value));
}

void write_boolean(struct writer *writer, const char *key, bool value)
{
    write_json(writer, key, value ? "true" : "false");
}

void write_shape(struct writer *writer, const char *key, const struct view *view)
{
    write_array_start(writer, key);
    for (int axis = 0; axis < view->rank; axis++)
        write_integer(writer, NULL, view->shape[axis]);
    write_end(writer);
}

void write_array(struct writer *writer, const char *key, const struct view *view)
{
    char *at = write_value_start(writer, key, array_text_max_bytes(view));
    if (at)
        write_value_end(writer, print_json_array(at, view));
}

bool writer_finish(struct writer *writer, struct reply_body *body, struct error *err)
{
    while (writer->depth > 0)
        write_end(writer);
    writer->needs_comma = false;
    write_json(writer, NULL, "\n");
    *body = (struct reply_body){.content_type = writer->content_type ? writer->content_type : "application/json"};
    if (writer->failure.code != ERROR_NONE) {
        blob_release(writer->blob);
        *err = writer->failure;
        return false;
    }
    body->parts[body->part_count++] = (struct reply_part){writer->blob, writer->blob->data, writer->length};
    return true;
}
