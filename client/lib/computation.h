/* What each kind of call to compute has in common, once it has been checked. */
#pragma once

#include "transport.h"

#pragma GCC visibility push(hidden)

struct computation {
    const char *route;
    const char *const *options;
    struct source *parts;
    int part_count;
    bool is_whole_body; /* its one part is */
    bool has_format;    /* the caller chose one, or stores the result */
    bool has_indices;
    bool may_be_dry;       /* and then write no result to a region */
    bool stores;           /* a result, which may also be an operand */
    double expected_bytes; /* a rough guess at the result's size */
};

bool matmul_source_open(struct matmul_client *client, const struct matmul_operand *operand, const char *label,
                        struct source *source);

/* Whether they succeed or not, these leave computation->parts for free(). */
bool matmul_computation_of_call(struct matmul_client *client, const struct matmul_call *call,
                                struct computation *computation);
bool matmul_computation_of_einsum(struct matmul_client *client, const struct matmul_einsum *einsum,
                                  struct computation *computation);
bool matmul_computation_of_steps(struct matmul_client *client, const struct matmul_steps *steps,
                                 struct computation *computation);

#pragma GCC visibility pop
