#include "ops/likely.h"

#include "base/arith.h"
#include "ops/table.h"

static const enum dtype dtypes[] = {DTYPE_F32, DTYPE_F64, DTYPE_BF16, DTYPE_F16};

static const struct likely_job {
    const struct operation *operation;
    int64_t m, n, k;
    bool b_is_stored;
    enum transpose trans_b;
    int beta;
} jobs[] = {
    {&matmul_operation, 1024, 1024, 1024, false, TRANSPOSE_NONE, 0},
    {&matmul_operation, 4, 4, 4, false, TRANSPOSE_NONE, 0},
    {&matmul_operation, 256, 256, 256, false, TRANSPOSE_NONE, 0},
    {&matmul_operation, 4096, 4096, 4096, false, TRANSPOSE_NONE, 0},
    {&matmul_operation, 4096, 4096, 4096, true, TRANSPOSE_NONE, 0},
    {&matmul_operation, 1, 4096, 4096, true, TRANSPOSE_NONE, 0},
    {&matmul_operation, 1, 4096, 4096, true, TRANSPOSE_SWAP, 0},
    {&matmul_operation, 32, 4096, 4096, true, TRANSPOSE_NONE, 0},
    {&matmul_operation, 32, 4096, 4096, true, TRANSPOSE_SWAP, 0},
    {&add_operation, 1024, 1024, 1024, false, TRANSPOSE_NONE, 1},
};

int likely_count(void)
{
    return COUNT_OF(dtypes) * COUNT_OF(jobs);
}

struct solution *likely_solve(int index, const struct target *target, struct error *err)
{
    const struct likely_job *job = &jobs[index % COUNT_OF(jobs)];
    enum dtype dtype = dtypes[index / COUNT_OF(jobs)];
    const struct step step = {
        .operation = job->operation,
        .operands = {view_contiguous(dtype, 2, (int64_t[]){job->m, job->k}),
                     view_contiguous(dtype, 2,
                                     job->trans_b ? (int64_t[]){job->n, job->k} : (int64_t[]){job->k, job->n})},
        .dtype = dtype,
        .out_dtype = dtype,
        .alpha = scalar_from_integer(1),
        .beta = scalar_from_integer(job->beta),
        .trans_b = job->trans_b};
    struct problem problem;
    if (!step_lower_alone(&step, &problem, err))
        return NULL;
    problem.operands[OPERAND_B].is_stored = job->b_is_stored;
    return planner_solve(&(struct planning){.problems = &problem, .problem_count = 1}, target, err);
}
