/* A byte buffer that grows by doubling, within the allocator's budget. */
#include "wire/text/buffer.h"

static size_t capacity_bytes(const struct buffer *buffer)
{
    return (buffer->blob ? buffer->blob->size_bytes : sizeof buffer->few) - 1;
}

bool buffer_reserve(struct buffer *buffer, size_t size_bytes, struct allocator *allocator, struct error *err)
{
    if (size_bytes <= capacity_bytes(buffer))
        return true;
    struct blob *blob = blob_allocate(allocator, size_bytes + 1, err);
    if (!blob)
        return false;
    memcpy(blob->data, buffer_text(buffer).at, buffer->length + 1);
    blob_release(buffer->blob);
    buffer->blob = blob;
    return true;
}

bool buffer_append(struct buffer *buffer, struct text text, struct allocator *allocator, struct error *err)
{
    size_t length = buffer->length + text_length(text);
    size_t doubled = 2 * capacity_bytes(buffer);
    if (length > capacity_bytes(buffer) && !buffer_reserve(buffer, length > doubled ? length : doubled, allocator, err))
        return false;
    char *bytes = buffer->blob ? buffer->blob->data : buffer->few;
    memcpy(bytes + buffer->length, text.at, text_length(text));
    bytes[length] = '\0';
    buffer->length = length;
    return true;
}

bool buffer_fill(struct buffer *buffer, struct text *input, size_t size_bytes, struct allocator *allocator,
                 struct error *err)
{
    return buffer->length >= size_bytes ||
           buffer_append(buffer, text_take_bytes(input, size_bytes - buffer->length), allocator, err);
}

struct text buffer_text(const struct buffer *buffer)
{
    const char *bytes = buffer->blob ? buffer->blob->data : buffer->few;
    return (struct text){bytes, bytes + buffer->length};
}

void buffer_clear(struct buffer *buffer)
{
    blob_release(buffer->blob);
    buffer->blob = NULL;
    buffer->length = 0;
    buffer->few[0] = '\0';
}
