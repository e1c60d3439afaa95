/* A reply's body, as a list of buffers to send. It refers to binary data and does not copy it. */
#pragma once

#include "array/view.h"

enum { REPLY_MAX_PARTS = 4 };

/* The parts are sent in order. */
struct reply_body {
    const char *content_type; /* a static string */
    int part_count;
    struct reply_part {
        struct blob *blob; /* one reference, which keeps data alive */
        const void *data;
        size_t size_bytes;
    } parts[REPLY_MAX_PARTS];
};

/* Appends the bytes of a row-major view. */
void reply_body_add_data(struct reply_body *body, const struct view *view);

void reply_body_release(struct reply_body *body);
