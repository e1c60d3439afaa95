/* Checks each kind of call to compute, and makes it into an exchange. */
#pragma once

#include "transport.h"

struct computation {
    struct exchange exchange;
    bool has_format;  /* the caller chose one, or stores the result */
    bool has_indices; /* the reply has two arrays */
    bool may_be_dry;  /* it has the option dry_run, and so may write no result to a region */
    struct source parts[];
};

/* `label` names it in a form, and in errors. */
bool matmul_source_open(struct matmul_client *client, const struct matmul_operand *operand, const char *label,
                        struct source *source);

/* Each returns memory for free(), or NULL on failure. */
struct computation *matmul_computation_of_call(struct matmul_client *client, const struct matmul_call *call);
struct computation *matmul_computation_of_einsum(struct matmul_client *client, const struct matmul_einsum *einsum);
struct computation *matmul_computation_of_steps(struct matmul_client *client, const struct matmul_steps *steps);
