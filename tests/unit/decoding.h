/* Drives the decoder as a server would, for unit tests and fuzzers. */
#pragma once

#include "base/text.h"
#include "ops/table.h"
#include "wire/body/decoder.h"

/* Zeroed members are defaults. The store holds "w", f32 (2, 3), and "counts", i8 (3,); both count up from 0. */
struct call {
    enum decoder_goal goal;
    const struct operation *operation; /* matmul by default, where the goal has one */
    struct text query;                 /* "key=value&...", with nothing escaped */
    struct text body;
    const char *content_type, *accept;
    int64_t inference_header_length;
    int64_t max_body_bytes;
    bool is_gzipped;
    bool chunked;        /* the length is not declared */
    uint64_t split_seed; /* if not zero, the body arrives in pieces of random sizes */
    struct allocator *allocator;
};

struct decoded {
    struct request request;
    struct inference_call inference;
    bool was_quick;
    struct error err;
};

/* On success, release decoded->request. */
bool decode_call(const struct call *call, struct decoded *decoded);

/* The same type, shape, strides and bytes, where any NaN equals any other. */
bool views_are_identical(const struct view *a, const struct view *b);

/* Heap memory with limits, that counts what it gives out. */
struct counting_allocator {
    struct allocator allocator;
    size_t max_blob_bytes;
    int fail_at; /* the call that fails, counting from 1; zero for none */
    int calls;
    size_t total_bytes;
};

struct counting_allocator counting_allocator(size_t max_blob_bytes);

/* Of a request's only step; or, for OPERAND_A of a PUT, its matrix. */
struct view *operand_of(struct request *request, enum operand operand);
enum dtype dtype_of(const struct request *request);
