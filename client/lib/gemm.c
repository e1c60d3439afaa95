/* Column-major products. C = op(A) op(B) by columns is C' = op(B)' op(A)' by rows, so A and B change places. */
#include <locale.h>
#include <stdio.h>

#include "for_blas.h"
#include "range.h"
#include "regions.h"

/* A matrix as the caller stores it, and as the array that it becomes once its columns lie side by side. */
struct columns {
    struct matmul_array packed;
    size_t size_bytes;
    struct copy copy; /* from the caller's memory */
};

static bool describe_columns(struct columns *columns, enum matmul_dtype dtype, const struct matmul_columns *matrix,
                             int64_t row_count, int64_t column_count)
{
    bool swaps = matrix->transpose != MATMUL_AS_STORED;
    int64_t length = swaps ? column_count : row_count, count = swaps ? row_count : column_count;
    size_t column_bytes = (size_t)length * matmul_dtype_size(dtype);
    *columns = (struct columns){.packed = {dtype, 2, {count, length}, NULL},
                                .copy = {.from = matrix->data,
                                         .column_bytes = column_bytes,
                                         .column_count = (size_t)count,
                                         .to_pitch_bytes = column_bytes,
                                         .from_pitch_bytes = (size_t)matrix->leading * matmul_dtype_size(dtype)}};
    return matmul_array_size(&columns->packed, &columns->size_bytes) && matrix->leading >= length &&
           matrix->transpose <= MATMUL_CONJUGATED && (matrix->data || columns->size_bytes == 0);
}

/* With a full stop for the decimal mark, whatever the program's locale. */
static void write_scalar(char text[64], const char *name, const double value[2])
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), before = uselocale(plain);
    snprintf(text, 64, "%s=%.17g,%.17g", name, value[0], value[1]);
    uselocale(before);
    freelocale(plain);
}

static bool compute(struct matmul_client *client, const struct matmul_gemm *gemm, const struct matmul_array *a,
                    const struct matmul_array *b, const struct matmul_array *c, const struct matmul_array *out,
                    struct matmul_reply *reply)
{
    static const char *const for_a[] = {"trans_b=false", "trans_b=true", "trans_b=conj"};
    static const char *const for_b[] = {"trans_a=false", "trans_a=true", "trans_a=conj"};
    char alpha[64], beta[64];
    write_scalar(alpha, "alpha", gemm->alpha);
    write_scalar(beta, "beta", gemm->beta);
    const char *options[] = {alpha, beta, for_a[gemm->a.transpose], for_b[gemm->b.transpose], NULL};
    const struct matmul_call call = {.a.array = b, .b.array = a, .c.array = c, .options = options};
    return matmul_compute_into(client, &call, out, reply);
}

/* The way back to the caller's c, from columns that lie side by side. */
static struct copy unpacking(const struct matmul_gemm *gemm, const struct columns *c, const void *packed)
{
    struct copy copy = c->copy;
    copy.from = packed;
    copy.from_pitch_bytes = c->copy.to_pitch_bytes;
    copy.to = gemm->c;
    copy.to_pitch_bytes = c->copy.from_pitch_bytes;
    return copy;
}

static bool multiply(struct matmul_client *client, const struct matmul_gemm *gemm, bool checks_range,
                     struct matmul_reply *reply)
{
    *reply = (struct matmul_reply){0};
    struct columns a, b, c;
    if (gemm->dtype == MATMUL_I8 || !describe_columns(&a, gemm->dtype, &gemm->a, gemm->m, gemm->k) ||
        !describe_columns(&b, gemm->dtype, &gemm->b, gemm->k, gemm->n) ||
        !describe_columns(&c, gemm->dtype, &(struct matmul_columns){gemm->c, gemm->c_leading, 0}, gemm->m, gemm->n) ||
        (gemm->part != MATMUL_WHOLE && gemm->m != gemm->n))
        return client_fail(client, "usage",
                           "a gemm needs a dtype other than i8, sizes of zero or more, data, leading dimensions that "
                           "hold a column, and for a triangle m equal to n");
    c.copy.part = gemm->part;
    bool has_c = gemm->beta[0] != 0 || gemm->beta[1] != 0;
    bool b_is_a =
        gemm->a.data == gemm->b.data && gemm->a.leading == gemm->b.leading && matmul_arrays_match(&a.packed, &b.packed);
    size_t needed_bytes = region_aligned(a.size_bytes) + (b_is_a ? 0 : region_aligned(b.size_bytes)) +
                          (has_c ? 2 : 1) * region_aligned(c.size_bytes);
    struct region *region = &client->for_gemm;
    if (!matmul_region_prepare(client, region, needed_bytes) ||
        !matmul_region_ensure_memory(client, region, needed_bytes))
        return false;

    char *free_space = region->data;
    struct columns *inputs[] = {&a, b_is_a ? NULL : &b, has_c ? &c : NULL};
    struct copy copies[3] = {0};
    for (int i = 0; i < 3; i++) {
        if (inputs[i]) {
            inputs[i]->packed.data = inputs[i]->copy.to = free_space;
            free_space += region_aligned(inputs[i]->size_bytes);
            copies[i] = inputs[i]->copy;
        }
    }
    matmul_copy_all(copies, 3);
    struct matmul_array out = c.packed;
    out.data = free_space;
    if (!compute(client, gemm, &a.packed, b_is_a ? &a.packed : &b.packed, has_c ? &c.packed : NULL, &out, reply)) {
        /* The job may still be writing there. */
        matmul_region_close(region);
        return false;
    }
    reply->result = (struct matmul_array){0};
    const struct copy result = unpacking(gemm, &c, out.data), addend = unpacking(gemm, &c, c.packed.data);
    if (!checks_range) {
        matmul_copy_all(&result, 1);
        return true;
    }
    if (matmul_copy_in_range(gemm, result, a.copy, b.copy, has_c ? &addend : NULL))
        return true;
    /* The program's own BLAS will compute it again, and needs c as it was. */
    matmul_copy_all(&addend, has_c);
    matmul_reply_free(reply);
    return client_fail(client, OUT_OF_RANGE_CODE, "the result is not finite, or may have underflowed");
}

bool matmul_gemm(struct matmul_client *client, const struct matmul_gemm *gemm, struct matmul_reply *reply)
{
    bool succeeded = multiply(client, gemm, false, reply);
    matmul_region_rest(&client->for_gemm);
    return succeeded;
}

bool matmul_gemm_for_blas(struct matmul_client *client, const struct matmul_gemm *gemm, double patience_s,
                          double after_signal_s, struct matmul_reply *reply)
{
    client->retry_s = 0;
    client->connection.deadline_s = now_s() + patience_s;
    client->connection.after_signal_s = after_signal_s;
    bool succeeded = multiply(client, gemm, true, reply);
    matmul_region_rest(&client->for_gemm);
    matmul_connection_rest(&client->connection);
    return succeeded;
}
