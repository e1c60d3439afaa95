/* Turns a query and a body, as it arrives, into a request. Every body format passes through here. One thread at a time.
 */
#pragma once

#include "request/request.h"
#include "wire/formats/named_arrays.h"
#include "wire/inference.h"

enum decoder_goal {
    DECODE_STEP, /* one operation, on its own route */
    DECODE_STEPS,
    DECODE_MATRIX,   /* a PUT or an append: one array, given as operands[OPERAND_A] with dtype and ttl_s */
    DECODE_DOWNLOAD, /* a GET of a matrix: format and rows */
    DECODE_REGION,   /* a new region: options alone */
    DECODE_INFERENCE /* the Open Inference Protocol */
};

/* Makes a blob that came from `allocator` larger and keeps its bytes, without ever holding a long one twice. */
typedef bool blob_grower(struct allocator *allocator, struct blob **blob, size_t size_bytes, struct error *err);

/* The strings need only last for decoder_create(). */
struct decoder_setup {
    enum decoder_goal goal;
    const struct operation *operation; /* for DECODE_STEP and DECODE_INFERENCE */
    const char *content_type, *accept; /* NULL when absent */
    int64_t content_length;            /* -1 when unknown */
    int64_t inference_header_length;   /* -1 when absent */
    int64_t max_body_bytes;            /* text may take a quarter of it */
    bool is_gzipped;                   /* by Content-Encoding */
    struct allocator *allocator;
    blob_grower *grow; /* for text of unknown length; if NULL, that is copied to ever larger blobs */
    struct matrix_source matrices;
};

/* As in a Python slice: a negative bound counts from the end, and one past either end stops there. */
struct row_range {
    bool is_given;
    int64_t start, stop;
};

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

/* For DECODE_DOWNLOAD, after the query. */
struct row_range decoder_row_range(const struct decoder *decoder);

/* Whether decoder_finish() is quick enough for a network thread. */
bool decoder_finish_is_quick(const struct decoder *decoder);

/* Parses text, resolves names, promotes types and fills in defaults. On success the caller releases the request. */
bool decoder_finish(struct decoder *decoder, struct request *request, struct error *err);

/* After decoder_finish() for DECODE_MATRIX: a file's named arrays, in order of key and in their own types. If there are
   any, the request has no operand, and a dtype only if one was given. The caller releases them. */
struct named_arrays decoder_take_arrays(struct decoder *decoder);

/* After decoder_finish() for DECODE_INFERENCE: what inference_render() will need. Copy it. */
const struct inference_call *decoder_inference_call(const struct decoder *decoder);
