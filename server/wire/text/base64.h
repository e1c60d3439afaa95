/* Base64 with the standard alphabet (RFC 4648). */
#pragma once

#include "base/blob.h"
#include "base/text.h"

/* Saturates at INT64_MAX. */
int64_t base64_encoded_bytes(int64_t size_bytes);

/* Writes the text with padding but no NUL, and returns its end. */
char *base64_encode(char *text, const void *bytes, size_t size_bytes);

/* Decodes the inside of a JSON string into a new blob of exactly the decoded size. Padding is optional; the escapes
   for '/', '+', '=' and line breaks that some writers use are understood. */
struct blob *base64_decode(struct text text, const char *operand, struct allocator *allocator, struct error *err);
