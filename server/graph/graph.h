/* What a job computes: steps in order, over values. Every route and wire format makes one. Reads no array's data. */
#pragma once

#include "graph/problem.h"

enum { GRAPH_MAX_STEPS = 256 };

enum origin {
    ORIGIN_RECEIVED,
    ORIGIN_STORED,
    ORIGIN_CONVERTED, /* by the host at admission, from something received in another type */
    ORIGIN_COMPUTED
};

/* An array in a job. All views of one blob are one value. */
struct value {
    enum origin origin;
    struct view view;   /* what is converted or computed has no blob before admission, and then only if it needs one */
    struct view source; /* what is converted */
    int step;           /* that first reads it, or that computes it */
    enum operand operand;
    bool is_output; /* computed, and wanted after the job */
    bool stays;     /* an output that nobody is about to read, so a device may keep it to itself */
};

/* Zeroed, it is empty. */
struct graph {
    struct step *steps;
    struct value *values;
    struct problem *problems; /* in the order in which they run */
    int step_count, value_count, problem_count;
    int lowered_count; /* of the steps */
    bool names_steps;  /* in errors, since the caller gave a list of them */
    /* Set these three before lowering. */
    bool is_verified;
    struct view out;       /* in a region, to receive the last result; or absent */
    bool is_out_shapeless; /* until all is lowered, `out` is then the bytes that the result may take */
    bool reads_out;        /* it is also some step's c */
};

/* Takes over the step's operands, whether it succeeds or not. */
bool graph_add_step(struct graph *graph, struct step *step, struct error *err);

/* Checks the steps added since the last call, and gives them their values and problems. A step then keeps only those
   operands that are stored and may have values which its type cannot hold. */
bool graph_lower(struct graph *graph, struct error *err);

/* Whether that is quick enough for a network thread. */
bool graph_lower_is_quick(const struct graph *graph);

/* Says which step an error is about, if the graph names its steps. Returns false. */
bool graph_blame(const struct graph *graph, int step, struct error *err);

/* Once all is lowered: settles which values are outputs. The last step's are replied, with or without their data. */
void graph_choose_outputs(struct graph *graph, bool replies_with_data);

static inline const struct step *graph_last_step(const struct graph *graph)
{
    return &graph->steps[graph->step_count - 1];
}

/* As those of a problem, for what the caller asked. */
double graph_operations(const struct graph *graph);
double graph_flops(const struct graph *graph);

/* After the first, only the second may be called. */
void graph_release_blobs(struct graph *graph);
void graph_release(struct graph *graph);
