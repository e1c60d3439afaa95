#include "graph/graph.h"

#include <stdlib.h>

#include "base/list.h"
#include "base/patch.h"

/* Ordering an einsum of this many factors takes a few microseconds, and each further factor triples that. */
enum { QUICK_FACTORS = 6 };

bool graph_add_step(struct graph *graph, const struct step *step, struct error *err)
{
    if (!LIST_MAKE_ROOM(&graph->steps, graph->step_count))
        return error_out_of_memory(err);
    graph->steps[graph->step_count++] = *step;
    return true;
}

bool graph_lower_is_quick(const struct graph *graph)
{
    return graph->lowered_count == graph->step_count || !step_has_factor(graph_last_step(graph), QUICK_FACTORS);
}

bool graph_blame(const struct graph *graph, int step, struct error *err)
{
    return graph->names_steps && step_blame(step, err);
}

void graph_choose_outputs(struct graph *graph, bool replies_with_data)
{
    for (struct problem *problem = graph->problems; problem < graph->problems + graph->problem_count; problem++) {
        const struct step *step = &graph->steps[problem->step];
        bool is_final = problem->outputs[OUTPUT_RESULT].value == step->result;
        bool is_replied = is_final && step == graph_last_step(graph), is_stored = is_final && step->store[0];
        bool is_read = step->is_checked || (is_replied && replies_with_data) || (is_stored && step->ttl_s == 0);
        problem->is_output = is_read || is_replied || is_stored;
        for (enum output output = OUTPUT_RESULT; output < OUTPUT_COUNT; output++) {
            if (!problem_writes(problem, output))
                continue;
            struct value *value = &graph->values[problem->outputs[output].value];
            value->is_output = problem->is_output;
            value->is_to_be_stored = is_stored && output == OUTPUT_RESULT;
            value->stays = problem->is_output && !is_read && !indices_are_brief(&value->view, &problem->result);
        }
    }
}

double graph_operations(const struct graph *graph, double complex_parts)
{
    double sum = 0;
    for (const struct problem *problem = graph->problems; problem < graph->problems + graph->problem_count; problem++)
        sum += problem->operation->count_operations(problem, dtype_is_complex(problem->dtype) ? complex_parts : 1);
    return sum;
}

bool graph_insist_on_ieee(struct graph *graph)
{
    bool changed = false;
    for (struct problem *problem = graph->problems; problem < graph->problems + graph->problem_count; problem++) {
        struct method *method = &problem->method;
        if (dtype_accumulator(problem->dtype) != DTYPE_F32 && problem->dtype != DTYPE_C64)
            continue;
        changed |= method->precision != PRECISION_IEEE;
        method->precision = PRECISION_IEEE;
        if (method->family == FAMILY_TENSOR)
            method->family = FAMILY_AUTO;
    }
    return changed;
}

void graph_make_cautious(struct graph *graph)
{
    for (int i = 0; i < graph->problem_count; i++)
        graph->problems[i].method.is_cautious = true;
}

double graph_flops(const struct graph *graph)
{
    return graph_operations(graph, 2);
}

void graph_release_blobs(struct graph *graph)
{
    for (int i = 0; i < graph->step_count; i++)
        step_release_operands(&graph->steps[i]);
    for (int i = 0; i < graph->value_count; i++) {
        if (graph->values[i].is_held)
            blob_end_hold(graph->values[i].view.blob, HOLD_LONG);
        graph->values[i].is_held = false;
        view_release(&graph->values[i].view);
        view_release(&graph->values[i].source);
    }
}

void graph_release(struct graph *graph)
{
    graph_release_blobs(graph);
    free(graph->steps);
    free(graph->values);
    free(graph->problems);
    *graph = (struct graph){0};
}
