/* A sample as a whole request in one wire format, and the check of the reply. */
#pragma once

#include "bench/client.h"
#include "bench/shapes.h"

enum payload_kind {
    PAYLOAD_RAW,
    PAYLOAD_NPY, /* with a raw reply */
    PAYLOAD_JSON,
    PAYLOAD_STORED, /* raw, with b stored beforehand */
};

/* It lives in the arena, and borrows the sample's operands. */
struct payload {
    enum payload_kind kind;
    const struct sample *sample;
    struct message request;
    struct message store; /* for PAYLOAD_STORED: the PUT that must come first */
};

/* Prepares the sample too. `sizes` and `mode` are as shape_parse() and mode_parse() read them. */
struct payload *payload_create(enum payload_kind kind, const char *sizes, const char *mode, struct sample *sample);

/* Checks the result in the client's last reply. */
bool payload_check(const struct payload *payload, const struct client *client, struct error *err);
