/* What an operation must provide. Each has a folder in ops/ and a row in ops/table.h; no other file names it. */
#pragma once

#include "graph/problem.h"

struct builder;      /* plan/builder.h */
struct place;        /* the same */
struct problem_tile; /* the same */
struct verification; /* check/verification.h */

/* Reads a request's operands while their types are being chosen. Plain operands are untyped numbers in JSON or CSV. */
struct operand_reader {
    uint64_t given, plain; /* 1 << operand */
    /* Looks up or parses an operand, and gives its type. Plain numbers take `plain_dtype`; any that do not fit make it
       f64 or, with `must_fit`, an error. A missing factor is an error; other missing operands give DTYPE_NONE. */
    bool (*read)(void *context, enum operand operand, enum dtype plain_dtype, bool must_fit, enum dtype *dtype,
                 struct error *err);
    void *context;
};

/* During lowering, access.value is either an operand's slot, or EARLIER_PROBLEM plus the index of the step's earlier
   problem whose result is read. */
enum { EARLIER_PROBLEM = OPERAND_SLOTS, STEP_MAX_PROBLEMS = MAX_FACTORS - 1 };

/* In place of an extent: one of the stored matrix's, or each of the numbers of rows that callers and batches bring. */
enum { STORED_ROWS = -1, STORED_COLS = -2, SENT_ROWS = -3 };

struct likely_operand {
    int64_t shape[2]; /* a zero is no axis, and with two the operand is absent */
    bool is_stored;
    enum dtype dtype; /* DTYPE_NONE for the stored matrix's */
    bool is_a;        /* the same array as a */
};

#define THE_STORED_MATRIX                                                                                              \
    {                                                                                                                  \
        {STORED_ROWS, STORED_COLS}, .is_stored = true                                                                  \
    }

/* A call that an operation expects, so that a device can build its kernels before anyone waits for them. Lists of these
   have the likeliest first, and end with END_OF_CALLS. Options are as in struct step. */
struct likely_call {
    struct likely_operand operands[OPERAND_COUNT];
    enum transpose trans_a, trans_b;
    enum dtype out_dtype;
    enum activation activation;
    int64_t top_k;
    int64_t own[OWN_OPTION_MAX];
    const char *own_text;
};

#define END_OF_CALLS                                                                                                   \
    {                                                                                                                  \
        .own_text = NULL                                                                                               \
    }

struct operand_rule {
    const char *name;
    const char *summary; /* one line, for /openapi.json, if the operation's description does not cover it */
    bool is_number;      /* usually one number, which the query may give in place of a stored matrix's name */
    bool is_common;      /* if it is stored, only requests that use the same one run as a batch, as for a and b */
};

struct operation {
    const char *name; /* of its route under /v1/, and its "op" in a list of steps */
    /* For /openapi.json. The example is a JSON body, and the model names that body's class in generated clients. */
    const char *summary, *description, *example, *model;
    struct operand_rule operands[MAX_OPERANDS]; /* up to the first with no name. Those after b may be left out */
    unsigned options;                           /* the OPTION_BITs of the common options that it takes */
    struct option_rule own_options[OWN_OPTION_MAX];

    /* Set only if the operation takes any number of factors. Gives the number that its first own option, a text, calls
       for. own_text is NULL if that option was not given. */
    bool (*count_factors)(const char *own_text, int *count, struct error *err);

    /* Only if it takes a raw body, which is elements with no header. Gives a type and a shape in `views` to each
       operand that such a body may hold. The step has the query's options and the stored operands that the query names.
       body_bytes is -1 if the length is not known yet, which happens only if the query gives a SYNTAX_RAW_SIZE. */
    bool (*shape_raw_body)(const struct step *step, int64_t body_bytes, struct view *views, struct error *err);
    bool raw_sizes_are_optional; /* a stored b, dtype and the body's length are enough to shape a */

    /* Reads every operand, and fills in the step's types and the defaults that depend on them. */
    bool (*settle)(struct step *step, const struct operand_reader *operands, struct error *err);

    /* Checks shapes, writes the step's problems in the order in which they must run, and returns their number, or zero
       on failure. A step of two factors has one problem. It must not overflow, whatever the extents. */
    int (*lower)(const struct step *step, struct problem *problems, struct error *err);

    /* Counts the real operations that the caller asked for. `parts` is 2 to count complex numbers as two reals. */
    double (*count_operations)(const struct problem *problem, double parts);

    /* Appends the launches for a problem whose result is not empty. `places` are indexed by enum place_index. */
    bool (*plan)(struct builder *builder, const struct problem *problem, const struct place *places, struct error *err);

    bool has_long_plans; /* of thousands of launches, which a network thread has no time to make */

    /* Only if its kernels report PLAN_STATUS_BREAKDOWN: gives the caller's error for the position that they name. */
    void (*explain_breakdown)(const struct problem *problem, int64_t position, struct error *err);

    /* Does the same for a tile, and combines it with the earlier ones. If this is NULL, a problem must fit the device.
       The loops are narrowed to the tile already; `narrow`, which may be NULL, narrows what they do not show. */
    bool (*plan_tile)(struct builder *builder, const struct problem_tile *tile, struct error *err);
    void (*narrow)(struct problem_tile *tile);
    bool cuts_sums; /* tiles may cut the summed axes too, and not only the outer ones */

    /* Whether it can plan a problem that has gained an outermost axis over the rows of several requests, which then run
       as one batch (graph/stacking.h). If this is NULL, its requests are never batched. */
    bool (*can_stack)(const struct problem *stacked);

    /* For a problem that takes_new_rows: erases all that depends on how many rows it reads, and returns that number.
       Requests that are then alike run as one batch on the most rows, or each append would start a batch of its own. */
    int64_t (*forget_rows)(struct problem *problem);

    /* What any daemon is likely to be asked, and what one is that has stored a matrix. Either may be NULL. */
    const struct likely_call *likely_calls, *likely_with_matrix;

    /* For verify=true: checks a problem's outputs on the host, in a workspace of that many bytes. */
    int64_t (*verify_workspace_bytes)(const struct problem *problem);
    bool (*verify)(const struct verification *verification, struct error *err);
};

static inline enum operand operation_operand_count(const struct operation *operation)
{
    enum operand count = OPERAND_A;
    while (count < MAX_OPERANDS && operation->operands[count].name)
        count++;
    return count;
}

/* Such as "a", "mask" or "operands[2]". */
const char *operand_name(const struct operation *operation, enum operand operand);

/* One past the last operand slot that the step can use. */
static inline enum operand step_operand_end(const struct step *step)
{
    return step->operation->count_factors ? OPERAND_SLOTS : operation_operand_count(step->operation);
}

static inline bool step_has_option(const struct step *step, int option)
{
    return step->given_options & OPTION_BIT(option);
}

static inline void step_release_operands(struct step *step)
{
    for (enum operand operand = OPERAND_A; operand < step_operand_end(step); operand++)
        view_release(&step->operands[operand]);
}
