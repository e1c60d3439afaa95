/* Plans the problems in order, and gives each value a buffer for as long as some problem needs it. */
#include "plan/planner.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "graph/problem.h"
#include "plan/builder.h"
#include "plan/inputs.h"
#include "plan/stripes.h"
#include "recipes/target.h"

static bool check_work_group(const struct method *method, const struct device_caps *caps, struct error *err)
{
    int64_t cols = method->work_group[0], rows = method->work_group[1];
    if (cols && method->family != FAMILY_AUTO && method->family != FAMILY_NAIVE)
        return error_set(err, ERROR_BAD_REQUEST, "work_group is for kernel=naive; kernel=%s plans its own",
                         family_name(method->family));
    if (cols && rows > caps->max_work_group_size / cols)
        return error_set(err, ERROR_DEVICE_LIMIT,
                         "work_group=%" PRId64 "x%" PRId64 " has %.0f items but max_work_group_size on %s is %" PRId64,
                         cols, rows, (double)cols * (double)rows, caps->name, caps->max_work_group_size);
    if (cols > caps->max_work_item_sizes[0] || rows > caps->max_work_item_sizes[1])
        return error_set(err, ERROR_DEVICE_LIMIT,
                         "work_group=%" PRId64 "x%" PRId64 " is over the largest extents on %s, %" PRId64 "x%" PRId64,
                         cols, rows, caps->name, caps->max_work_item_sizes[0], caps->max_work_item_sizes[1]);
    return true;
}

/* Fails with unsupported or device_limit, or with bad_request for options that contradict each other. */
static bool limits_check(const struct problem *problem, const struct target *target, struct error *err)
{
    const struct device_caps *caps = &target->caps;
    if (!caps->has_f64 && (problem->dtype == DTYPE_F64 || problem->dtype == DTYPE_C128))
        return error_set(err, ERROR_UNSUPPORTED, "%s has no %s; try dtype=%s", caps->name, dtype_name(problem->dtype),
                         problem->dtype == DTYPE_F64 ? "f32" : "c64");
    if (problem->method.device_launch && !caps->has_device_queue)
        return error_set(err, ERROR_UNSUPPORTED, "launch=device needs a device-side queue, and %s has none",
                         caps->name);
    if (!target_serves(target, problem->method.family, problem->dtype))
        return error_set(err, ERROR_UNSUPPORTED, "kernel=%s is not available for %s on %s",
                         family_name(problem->method.family), dtype_name(problem->dtype), caps->name);
    for (enum output output = OUTPUT_RESULT; output < OUTPUT_COUNT; output++) {
        int64_t size_bytes = problem_writes(problem, output) ? view_size_bytes(&problem->outputs[output].view) : 0;
        if (size_bytes > caps->max_alloc_bytes)
            return error_set(err, ERROR_DEVICE_LIMIT,
                             "the result takes %" PRId64 " bytes but max_alloc_bytes on %s is %" PRId64, size_bytes,
                             caps->name, caps->max_alloc_bytes);
    }
    return check_work_group(&problem->method, caps, err);
}

struct value_life {
    bool is_computed;
    int buffer;            /* set only for a computed value */
    int last_use;          /* a problem's index */
    int64_t written_bytes; /* by earlier stripes */
};

static int count_values(const struct planning *planning)
{
    /* Values are numbered as they are made, so the last problem's results have the highest numbers. */
    const struct problem *last = &planning->problems[planning->problem_count - 1];
    int64_t newest = 0;
    for (enum output output = OUTPUT_RESULT; output < OUTPUT_COUNT; output++)
        newest = max_i64(newest, last->outputs[output].value);
    return 1 + (int)newest;
}

static void find_lives(const struct planning *planning, struct value_life *lives)
{
    for (int i = 0; i < planning->problem_count; i++) {
        const struct problem *problem = &planning->problems[i];
        for (const struct access *access = problem->operands; access < problem->operands + MAX_OPERANDS; access++)
            if (access->is_read)
                lives[access->value].last_use = i;
        for (enum output output = OUTPUT_RESULT; output < OUTPUT_COUNT; output++)
            if (problem_writes(problem, output))
                lives[problem->outputs[output].value] = (struct value_life){.is_computed = true, .last_use = i};
    }
}

static struct place place_output(struct plan *plan, const struct problem *problem, enum output output,
                                 struct value_life *lives)
{
    const struct view *view = &problem->outputs[output].view;
    int value = problem->outputs[output].value;
    struct range range = range_of_bytes(lives[value].written_bytes, view_size_bytes(view));
    lives[value].written_bytes += range.run_bytes;
    lives[value].buffer =
        problem->is_output ? plan_value_buffer(plan, BUFFER_OUTPUT, value, range) : plan_scratch(plan, range.run_bytes);
    return (struct place){.buffer = lives[value].buffer, .dtype = view->dtype};
}

static void free_if_last_use(struct plan *plan, const struct value_life *life, int index)
{
    if (life->is_computed && life->last_use == index)
        plan_free_scratch(plan, life->buffer);
}

static bool build_problem(struct builder *builder, const struct planning *planning, int index, struct inputs *inputs,
                          struct value_life *lives, struct error *err)
{
    struct plan *plan = &builder->solution->plan;
    struct problem problem = planning->problems[index];
    struct place places[PLACE_COUNT] = {0};
    bool is_stripe = planning->may_stream && planning->problem_count > 1;
    if (is_stripe) {
        plan_begin_slice(plan);
        builder->slice_s = 0;
    }
    for (enum operand operand = OPERAND_A; operand < MAX_OPERANDS; operand++) {
        const struct access *access = &problem.operands[operand];
        int buffer = NO_BUFFER;
        if (access->is_read)
            buffer = lives[access->value].is_computed ? lives[access->value].buffer
                                                      : inputs_place(inputs, &problem, operand, plan);
        /* An operand that all stripes read is packed once, like a stored matrix, but is not cached. */
        bool is_reused = access->is_stored || (is_stripe && access->is_read && stripes_share(&problem, operand));
        places[operand] =
            (struct place){.buffer = buffer,
                           .offset = access->offset,
                           .dtype = access->is_read ? access->dtype : problem_dtype_for(&problem, operand),
                           .conj = access->conj,
                           .is_stored = is_reused && !planning->is_frugal};
    }
    for (enum output output = OUTPUT_RESULT; output < OUTPUT_COUNT; output++)
        if (problem_writes(&problem, output))
            places[PLACE_RESULT + output] = place_output(plan, &problem, output, lives);

    int mark = plan->scratch_taken;
    bool is_empty = view_element_count(&problem.outputs[OUTPUT_RESULT].view) == 0;
    if (is_empty && !builder->solution->reported)
        builder->solution->family = FAMILY_NAIVE;
    builder->step = problem.step;
    problem.method.is_cautious |= planning->is_frugal;
    builder->method = problem.method;
    if (!limits_check(&problem, builder->target, err) ||
        !(is_empty || problem.operation->plan(builder, &problem, places, err)))
        return problem.names_step && step_blame(problem.step, err);
    plan_free_scratch_since(plan, mark);
    for (const struct access *access = problem.operands; access < problem.operands + MAX_OPERANDS; access++)
        if (access->is_read)
            free_if_last_use(plan, &lives[access->value], index);
    for (enum output output = OUTPUT_RESULT; output < OUTPUT_COUNT; output++)
        if (problem_writes(&problem, output))
            free_if_last_use(plan, &lives[problem.outputs[output].value], index);
    return true;
}

static bool build_all(struct builder *builder, const struct planning *planning, struct value_life *lives,
                      struct error *err)
{
    struct plan *plan = &builder->solution->plan;
    plan_value_buffer(plan, BUFFER_INPUT, 0, range_of_bytes(0, 0)); /* NO_BUFFER */
    find_lives(planning, lives);
    struct inputs inputs = {.is_in_place = builder->target->caps.shares_host_memory};
    for (const struct problem *problem = planning->problems; problem < planning->problems + planning->problem_count;
         problem++)
        for (enum operand operand = OPERAND_A; operand < MAX_OPERANDS; operand++)
            if (problem->operands[operand].is_read && !lives[problem->operands[operand].value].is_computed)
                plan->incomplete |= !inputs_note(&inputs, problem, operand);
    bool built = true;
    for (int i = 0; built && !plan->incomplete && i < planning->problem_count; i++)
        built = build_problem(builder, planning, i, &inputs, lives, err);
    inputs_release(&inputs);
    return built && (!plan->incomplete || error_set(err, ERROR_OVERLOADED, "there is no memory for this job's plan"));
}

static struct solution *solve(const struct planning *planning, const struct target *target, bool is_dry,
                              struct error *err)
{
    struct builder builder = {.target = target, .solution = solution_create(), .is_dry = is_dry};
    struct value_life *lives = calloc((size_t)count_values(planning), sizeof *lives);
    bool solved = builder.solution && lives ? build_all(&builder, planning, lives, err) : error_out_of_memory(err);
    free(lives);
    if (!solved) {
        solution_release(builder.solution);
        return NULL;
    }
    builder.solution->is_plain = builder.solution->use_count == 1 && builder.solution->uses->gemm.batch > 0 &&
                                 builder.piece_count == 1 && planning->problem_count == 1;
    return builder.solution;
}

bool planner_estimate(const struct planning *planning, const struct target *target, double *estimate_s,
                      struct error *err)
{
    struct solution *solution = solve(planning, target, true, err);
    if (!solution)
        return false;
    *estimate_s = solution->estimate_s;
    solution_release(solution);
    return true;
}

/* Returns the number of stripes that would finish soonest. 1 leaves the problem whole. */
static int choose_stripe_count(const struct problem *whole, const struct target *target)
{
    struct problem stripes[MAX_STRIPES];
    int best_count = 1;
    double best_s = INFINITY, kernels_s;
    for (int count = 1; count <= MAX_STRIPES; count *= 2) {
        const struct planning cut = {
            .problems = stripes, .problem_count = stripes_cut(whole, count, stripes), .may_stream = true};
        if (cut.problem_count == 0 || !planner_estimate(&cut, target, &kernels_s, &(struct error){0}))
            break;
        double total_s =
            stripes_estimate_s(whole, cut.problem_count, kernels_s, caps_rate_per_s(&target->caps, RATE_BUS));
        if (total_s < best_s) {
            best_s = total_s;
            best_count = count;
        }
    }
    return best_count;
}

struct solution *planner_solve(const struct planning *planning, const struct target *target, struct error *err)
{
    bool may_cut = planning->may_stream && !planning->is_frugal && !target->caps.shares_host_memory;
    int count = may_cut ? choose_stripe_count(planning->problems, target) : 1;
    if (count == 1)
        return solve(planning, target, false, err);
    struct problem stripes[MAX_STRIPES];
    const struct planning cut = {
        .problems = stripes, .problem_count = stripes_cut(planning->problems, count, stripes), .may_stream = true};
    return solve(&cut, target, false, err);
}
