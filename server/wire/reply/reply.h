/* Turns results into reply bodies. Binary data is referred to, never copied. */
#pragma once

#include "request/request.h"
#include "wire/reply/body.h"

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
