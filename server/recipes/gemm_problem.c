#include "recipes/gemm_problem.h"

static struct access access_of(const struct matrix *matrix, bool is_read)
{
    return (struct access){.is_read = is_read, .conj = matrix->conj, .dtype = matrix->dtype, .offset = matrix->offset};
}

static void add_axis(struct axes *axes, struct axis axis)
{
    if (axis.extent > 1)
        axes->at[axes->count++] = axis;
}

struct problem problem_of_gemm(const struct gemm *gemm)
{
    const struct matrix *a = &gemm->a, *b = &gemm->b, *c = &gemm->c, *out = &gemm->out;
    struct problem problem = {
        .dtype = gemm->dtype,
        .out_dtype = out->dtype,
        .operands = {access_of(a, true), access_of(b, true), access_of(c, !scalar_is_zero(gemm->beta))},
        .alpha = gemm->alpha,
        .beta = gemm->beta,
        .result = view_contiguous(out->dtype, 3, (int64_t[]){gemm->batch, gemm->m, gemm->n}),
        .activation = gemm->activation,
        .method = gemm->method};
    add_axis(&problem.outer,
             (struct axis){gemm->batch, {a->batch_stride, b->batch_stride, c->batch_stride, out->batch_stride}});
    add_axis(&problem.outer, (struct axis){gemm->m, {a->row_stride, 0, c->row_stride, out->row_stride}});
    add_axis(&problem.outer, (struct axis){gemm->n, {0, b->col_stride, c->col_stride, out->col_stride}});
    add_axis(&problem.inner, (struct axis){gemm->k, {a->col_stride, b->row_stride}});
    problem_set_outputs(&problem);
    return problem;
}
