/* Turns results into reply bodies. Binary data is referred to, never copied. */
#pragma once

#include "request/request.h"

enum { REPLY_MAX_PARTS = 4 };

/* The body is its parts, in order. */
struct reply_body {
    const char *content_type; /* a static string */
    int part_count;
    struct reply_part {
        struct blob *blob; /* one reference, which keeps data alive */
        const void *data;
        size_t size_bytes;
    } parts[REPLY_MAX_PARTS];
};

/* The most text that a reply to this request can need; zero when that is too little to set aside. */
int64_t reply_space_bytes(const struct request *request, const struct view *result);

/* Whether rendering is quick enough for a network thread. */
bool reply_is_quick(const struct view *result, enum format format);

/* `space` is room of reply_space_bytes(), whose reference this takes over, or NULL to use the allocator. */
bool reply_render(const struct outcome *outcome, enum format format, struct blob *space, struct allocator *allocator,
                  struct reply_body *body, struct error *err);

/* A stored matrix. */
bool reply_render_matrix(const char *name, const struct view *matrix, enum format format, struct allocator *allocator,
                         struct reply_body *body, struct error *err);

/* Appends the bytes of a row-major view. */
void reply_body_add_data(struct reply_body *body, const struct view *view);

void reply_body_release(struct reply_body *body);
