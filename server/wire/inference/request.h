/* A request of the Open Inference Protocol: a JSON header, then the bytes of any binary inputs. */
#pragma once

#include "wire/inference/header.h"
#include "wire/text/buffer.h"

struct inference_request {
    struct draft *draft;
    int64_t header_bytes; /* -1 when the whole body is JSON */
    struct buffer header;
    struct buffer early_bytes; /* binary data that came before a long header could be parsed */
    bool header_parsed;
    struct inference_header fields; /* once the header is parsed */
    int binary_begun;               /* how many of the binary inputs have a blob */
    struct filler filler;
};

/* The struct must be zeroed first. */
bool inference_request_init(struct inference_request *inference, struct draft *draft, int64_t header_bytes,
                            struct error *err);
bool inference_request_feed(struct inference_request *inference, struct text input, struct error *err);
bool inference_request_finish(struct inference_request *inference, struct error *err);

/* Settles the outputs, the format and the timeout, once the draft has become a request. */
bool inference_request_complete(struct inference_request *inference, struct request *request, struct error *err);

void inference_request_release(struct inference_request *inference);
