#include "check/verify.h"

#include "base/arith.h"
#include "check/epilogue.h"
#include "check/residuals.h"

/* Up to this m, n or k, recomputing everything costs no more than looking for suspects. */
enum { THIN_EXTENT = BAND_STRIPS };

static bool is_thin(const struct reference *reference)
{
    return min_i64(min_i64(reference_line_count(reference, 0), reference_line_count(reference, 1)),
                   reference_depth(reference)) <= THIN_EXTENT;
}

static int64_t workspace_strips(const struct reference *reference)
{
    return reference_workspace_strips(reference) + (is_thin(reference) ? 0 : residuals_workspace_strips(reference));
}

int64_t verify_workspace_bytes(const struct problem *problem)
{
    if (view_element_count(&problem->result) == 0)
        return 0;
    struct reference reference;
    reference_init(&reference, &(struct verification){.problem = problem});
    return saturating_add(saturating_mul(workspace_strips(&reference), sizeof(struct strip)),
                          problem_is_linear(problem) ? 0 : epilogue_workspace_bytes(problem));
}

static bool check_matrices(struct reference *reference, const struct verification *verification, bool recomputes_all,
                           struct error *err)
{
    uint64_t seed = verification->seed;
    int64_t count = axes_size(&reference->batch);
    for (int64_t matrix = 0; matrix < count && !stop_is_set(reference->is_stopped); matrix++) {
        reference_select_matrix(reference, matrix);
        if (!(recomputes_all
                  ? reference_judge_matrix(reference, err)
                  : residuals_check(reference,
                                    (struct strip *)verification->workspace + reference_workspace_strips(reference),
                                    &seed, err)))
            return false;
    }
    return true;
}

bool verify_result(const struct verification *verification, struct error *err)
{
    if (view_element_count(&verification->problem->result) == 0)
        return true;
    struct problem product = *verification->problem;
    struct verification linear = *verification;
    product.activation = ACTIVATION_NONE;
    linear.problem = &product;
    linear.result = verification->linear ? verification->linear : verification->result;
    struct reference reference;
    reference_init(&reference, &linear);
    bool passed = check_matrices(&reference, &linear, is_thin(&reference), err) &&
                  (!verification->linear ||
                   epilogue_check(&reference, verification,
                                  (struct strip *)verification->workspace + workspace_strips(&reference), err));
    /* A check that was stopped has incomplete sums, so its failure says nothing about the device. */
    return passed || stop_is_set(reference.is_stopped);
}

bool verify_exactly(const struct verification *verification, struct error *err)
{
    struct reference reference;
    reference_init(&reference, verification);
    bound_make_exact(&reference.bound);
    return check_matrices(&reference, verification, true, err);
}
