/* Assertions and body builders that the decoder's tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/arith.h"
#include "unit/decoding.h"
#include "wire/text/buffer.h"

/* A text from a string literal, which may hold NULs. */
#define BYTES(literal) ((struct text){literal, &(literal)[sizeof(literal) - 1]})

/* Both try the call whole, chunked and in many different pieces. Release the request. */
struct request assert_accepted(struct call call);
void assert_refused(struct call call, enum error_code code, const char *detail_part);

/* Compares with the form "f32 (2,) [1,2.5]". */
void assert_view(const struct view *view, const char *expected);

/* The body as one text; clear the buffer afterwards. Releases the body. */
struct text joined_body(struct reply_body *body, struct buffer *buffer);

void append_text(struct buffer *buffer, struct text text);

/* A .npy file of that version with this header, padded with that many spaces. */
void append_npy(struct buffer *buffer, int version, const char *header, size_t padding_bytes, struct text data);
