/* What a job computes: steps in order, over values. Every route and wire format makes one. Reads no array's data. */
#pragma once

#include "graph/operation.h"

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
    const char *name;   /* of the operand that it is in that step */
    bool is_output;     /* computed, and wanted after the job */
    bool is_to_be_stored; /* the result of a step that has `store` */
    bool stays;           /* an output that nobody is about to read, so a device may keep it to itself */
};

/* Zeroed, it is empty. */
struct graph {
    struct step *steps;
    struct value *values;
    struct problem *problems; /* in the order in which they run */
    int step_count, value_count, problem_count;
    int lowered_count; /* of the steps */
    bool names_steps;  /* in errors, since the caller gave a list of them */
    bool is_verified;  /* set before any step is lowered */
};

/* Takes over the step's operands, whether it succeeds or not. */
bool graph_add_step(struct graph *graph, struct step *step, struct error *err);

/* Whether lowering its steps, in ops/lower.h, is quick enough for a network thread. */
bool graph_lower_is_quick(const struct graph *graph);

/* Says which step an error is about, if the graph names its steps. Returns false. */
bool graph_blame(const struct graph *graph, int step, struct error *err);

/* Once all is lowered: settles which values are outputs. The last step's are replied, with or without their data. */
void graph_choose_outputs(struct graph *graph, bool replies_with_data);

static inline const struct step *graph_last_step(const struct graph *graph)
{
    return &graph->steps[graph->step_count - 1];
}

/* Gives precision=ieee to all that is summed in f32. False if it all had that. */
bool graph_insist_on_ieee(struct graph *graph);

/* The arithmetic that the caller asked for. In flops, one operation on complex numbers counts as several. */
double graph_operations(const struct graph *graph);
double graph_flops(const struct graph *graph);

/* After the first, only the second may be called. */
void graph_release_blobs(struct graph *graph);
void graph_release(struct graph *graph);
