/* A growing byte buffer. Short contents are kept inside the struct, and longer ones in a blob. Zeroed, it is empty. */
#pragma once

#include "base/blob.h"
#include "base/text.h"

struct buffer {
    struct blob *blob;
    size_t length;
    char few[256];
};

/* Makes room for size_bytes in all. */
bool buffer_reserve(struct buffer *buffer, size_t size_bytes, struct allocator *allocator, struct error *err);

bool buffer_append(struct buffer *buffer, struct text text, struct allocator *allocator, struct error *err);

/* Moves bytes from the input until the buffer holds size_bytes or the input is used up. */
bool buffer_fill(struct buffer *buffer, struct text *input, size_t size_bytes, struct allocator *allocator,
                 struct error *err);

/* Returns the contents, which are always followed by a NUL. */
struct text buffer_text(const struct buffer *buffer);

/* Empties it and frees its blob. */
void buffer_clear(struct buffer *buffer);
