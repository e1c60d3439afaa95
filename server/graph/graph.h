/* The computation that a request asks for: a list of steps and the values between them. It reads no array data. */
#pragma once

#include "graph/operation.h"

enum { GRAPH_MAX_STEPS = 256 };

enum origin {
    ORIGIN_RECEIVED,
    ORIGIN_STORED,
    ORIGIN_CONVERTED, /* received in another type, and converted by the host at admission */
    ORIGIN_COMPUTED
};

/* An array in a job. All views of one blob are one value. */
struct value {
    enum origin origin;
    struct view view;     /* a converted or computed value gets a blob at admission, and only if it needs one */
    struct view source;   /* the original of a converted value */
    int step;             /* the step that computes it, or that first reads it */
    const char *name;     /* its operand name in that step */
    bool is_output;       /* it is computed, and is still needed after the job */
    bool is_to_be_stored; /* the result of a step that has `store` */
    bool stays;           /* an output that nobody is about to read, so it can stay on the device without a download */
    bool is_held;         /* stored, and under a long hold (base/patch.h) until the graph lets go of its blobs */
};

/* A zeroed graph is empty. */
struct graph {
    struct step *steps;
    struct value *values;
    struct problem *problems; /* in the order in which they run */
    int step_count, value_count, problem_count;
    int lowered_count; /* how many steps have been lowered to problems */
    bool names_steps;  /* errors say which step failed, because the caller sent a list of steps */
    bool is_verified;  /* set before any step is lowered */
};

/* Takes over the step's operands, if it succeeds; if not, they remain the caller's. */
bool graph_add_step(struct graph *graph, const struct step *step, struct error *err);

/* Whether graph_lower() would be quick enough to run on a network thread. */
bool graph_lower_is_quick(const struct graph *graph);

/* Prefixes the error with the step's index, if the graph names its steps. Always returns false. */
bool graph_blame(const struct graph *graph, int step, struct error *err);

/* Marks the values that are outputs, after lowering. The last step's results always are, even if only described. */
void graph_choose_outputs(struct graph *graph, bool replies_with_data);

static inline const struct step *graph_last_step(const struct graph *graph)
{
    return &graph->steps[graph->step_count - 1];
}

/* Sets precision=ieee on every problem that accumulates in f32. Returns false if they all had it already. */
bool graph_insist_on_ieee(struct graph *graph);
void graph_make_cautious(struct graph *graph);

/* The arithmetic that the caller asked for. graph_flops() counts a complex number as two parts. */
double graph_operations(const struct graph *graph, double complex_parts);
double graph_flops(const struct graph *graph);

/* After graph_release_blobs(), the only valid call is graph_release(). */
void graph_release_blobs(struct graph *graph);
void graph_release(struct graph *graph);
