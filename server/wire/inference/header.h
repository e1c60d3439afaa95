/* The JSON part of an inference request: its id, parameters, inputs and outputs. */
#pragma once

#include "wire/inference/reply.h"
#include "wire/request/draft.h"

/* What the JSON says besides options and operands, which go into the draft. */
struct inference_header {
    struct draft *draft;
    struct source *binary_inputs[MAX_OPERANDS]; /* in the order in which their bytes follow the JSON */
    int binary_count;
    bool binary_by_default, names_outputs;
    double timeout_ms; /* from the protocol's own parameter; zero for none */
    struct inference_call call;
};

/* The text must be followed by a NUL, and stay valid until the draft is finished. */
bool inference_header_parse(struct inference_header *header, struct draft *draft, struct text text, struct error *err);
