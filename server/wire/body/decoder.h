/* Turns a query and a body, as it arrives, into a request. Every body format passes through here. One thread at a time.
 */
#pragma once

#include "wire/formats/named_arrays.h"
#include "wire/inference/reply.h"
#include "wire/request/setup.h"

struct decoder;

struct decoder *decoder_create(const struct decoder_setup *setup, struct error *err);
void decoder_destroy(struct decoder *decoder);

/* Each query parameter, URL-decoded with '+' as a space; value is NULL when it has no '='. */
bool decoder_query(struct decoder *decoder, const char *key, size_t key_length, const char *value, size_t value_length,
                   struct error *err);

/* Once, after the query: refuses what can be refused before any of the body is read. */
bool decoder_begin(struct decoder *decoder, struct error *err);

/* Quick: .npy and raw data go straight into their blobs, and the rest is set aside. After a failure, only destroy. */
bool decoder_feed(struct decoder *decoder, const void *bytes, size_t size_bytes, struct error *err);

/* Overrides the option dtype. Before decoder_finish(), so that text is read straight into that type. */
void decoder_impose_dtype(struct decoder *decoder, enum dtype dtype);

/* Whether decoder_finish() is quick enough for a network thread. */
bool decoder_finish_is_quick(const struct decoder *decoder);

/* Parses text, resolves names, promotes types and fills in defaults. On success the caller releases the request. */
bool decoder_finish(struct decoder *decoder, struct request *request, struct error *err);

/* After decoder_finish() for DECODE_MATRIX: a file's named arrays, in order of key and in their own types. If there are
   any, the request has no operand, and a dtype only if one was given. The caller releases them. */
struct named_arrays decoder_take_arrays(struct decoder *decoder);

/* After decoder_finish() for DECODE_INFERENCE: what inference_render() will need. Copy it. */
const struct inference_call *decoder_inference_call(const struct decoder *decoder);
