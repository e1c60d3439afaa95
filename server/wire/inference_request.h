/* A request of the Open Inference Protocol: a JSON header, then the bytes of any binary inputs. */
#pragma once

#include "wire/buffer.h"
#include "wire/draft.h"

struct inference_request {
    struct draft *draft;
    int64_t header_bytes; /* -1 when the whole body is JSON */
    struct buffer header;
    struct buffer early_bytes; /* binary data that came before a long header could be parsed */
    bool header_parsed;
    struct source *binary_inputs[OPERAND_COUNT];
    int binary_count, binary_begun;
    struct filler filler;
    bool binary_by_default, names_outputs;
    double timeout_ms; /* the protocol's own; zero for none */
    struct inference_call call;
};

/* For a zeroed struct. */
bool inference_request_init(struct inference_request *inference, struct draft *draft, int64_t header_bytes,
                            struct error *err);
bool inference_request_feed(struct inference_request *inference, struct text input, struct error *err);
bool inference_request_finish(struct inference_request *inference, struct error *err);

/* Settles the outputs, the format and the timeout, once the draft has become a request. */
bool inference_request_complete(struct inference_request *inference, struct request *request, struct error *err);

void inference_request_release(struct inference_request *inference);

/* Reads the JSON header into the draft, the list of binary inputs and the call. */
bool inference_header_parse(struct inference_request *inference, struct error *err);
