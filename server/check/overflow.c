#include "check/overflow.h"

#include <inttypes.h>

static bool check_result(const struct view *result, struct error *err)
{
    const int64_t *elements = result->blob->data;
    for (int64_t i = 0, count = view_element_count(result); i < count; i++)
        if (elements[i] < 0)
            return error_set(err, ERROR_BAD_REQUEST,
                             "unsigned operands are computed as i64, and give %" PRIu64 ", which i64 cannot hold; "
                             "set dtype=f64 to round it, or dtype=i64 to let it wrap",
                             (uint64_t)elements[i]);
    return true;
}

bool overflow_check(const struct graph *graph, struct error *err)
{
    for (const struct problem *problem = graph->problems; problem < graph->problems + graph->problem_count; problem++) {
        const struct step *step = &graph->steps[problem->step];
        int whole = problem->outputs[problem_writes(problem, OUTPUT_LINEAR) ? OUTPUT_LINEAR : OUTPUT_RESULT].value;
        if (step->is_unsigned && problem->outputs[OUTPUT_RESULT].value == step->result &&
            !check_result(&graph->values[whole].view, err))
            return graph_blame(graph, problem->step, err);
    }
    return true;
}
