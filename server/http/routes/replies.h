/* The steps that several routes share: finishing a body, and replying with a job or its result. */
#pragma once

#include "http/net/respond.h"

/* Turns what exchange->decoder has read into exchange->request, and frees the decoder. */
exchange_step finish_decoding;

/* Replies as a synchronous call does, for an exchange->job that has finished. */
exchange_step reply_with_result;

/* Replies with the id and state of exchange->job. */
bool respond_with_job(struct exchange *exchange, unsigned status);

bool add_shape_headers(struct exchange *exchange, const struct view *view);

/* A short reply is allocated outside the memory budget. Otherwise a result that has been computed, and perhaps stored,
   could be lost for want of a few bytes. */
struct allocator *reply_allocator(struct exchange *exchange, const struct view *view, enum format format);
