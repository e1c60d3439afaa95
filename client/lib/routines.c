/* BLAS's and LAPACK's routines, as steps on the operands' copies in a region. A matrix by columns is the transpose of
   its array. What the caller's routine reads is written only once the daemon has done all of its part. */
#include <cjson/cJSON.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "for_blas.h"
#include "range.h"
#include "regions.h"

enum { SCALAR_TEXT_BYTES = 64, STEPS_TEXT_BYTES = 1024 };

/* By enum matmul_transpose, or by bool. */
static const char *const json_words[] = {"false", "true", "\"conj\""};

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
    size_t element_bytes = matmul_dtype_size(dtype), column_bytes = (size_t)length * element_bytes;
    *columns = (struct columns){.packed = {dtype, 2, {count, length}, NULL},
                                .copy = {.from = matrix->data,
                                         .element_bytes = element_bytes,
                                         .column_bytes = column_bytes,
                                         .column_count = (size_t)count,
                                         .to_pitch_bytes = column_bytes,
                                         .from_pitch_bytes = (size_t)matrix->leading * element_bytes}};
    return matmul_array_size(&columns->packed, &columns->size_bytes) && matrix->leading >= length &&
           matrix->transpose <= MATMUL_CONJUGATED && (matrix->data || columns->size_bytes == 0);
}

/* Gives each a place in the region, and copies nothing. */
static bool place(struct matmul_client *client, struct columns *const *list, int count)
{
    size_t needed_bytes = 0;
    for (int i = 0; i < count; i++)
        needed_bytes += region_aligned(list[i]->size_bytes);
    struct region *region = &client->for_gemm;
    if (!matmul_region_prepare(client, region, needed_bytes) ||
        !matmul_region_ensure_memory(client, region, needed_bytes))
        return false;
    if (client->needs_spare && !*region->id)
        return client_fail(client, NOT_READY_CODE, "the daemon has no region ready");
    char *free_space = region->data;
    for (int i = 0; i < count; free_space += region_aligned(list[i++]->size_bytes))
        list[i]->packed.data = list[i]->copy.to = free_space;
    return true;
}

/* The steps call the inputs a, b and c. The reply replaces that of earlier steps, but adds to its compile time. */
static bool run_steps(struct matmul_client *client, const char *steps, const struct columns *const inputs[3],
                      const struct matmul_array *out, struct matmul_reply *reply)
{
    struct matmul_input named[] = {{.name = "a"}, {.name = "b"}, {.name = "c"}};
    int count = 0;
    for (; count < 3 && inputs[count]; count++)
        named[count].operand.array = &inputs[count]->packed;
    double compile_ms = reply->compile_ms;
    matmul_reply_free(reply);
    const char *const options[] = {client->needs_kernels ? "compile=background" : NULL, NULL};
    bool succeeded = matmul_compute_steps(client, &(struct matmul_steps){steps, named, count, options}, out, reply);
    reply->result = (struct matmul_array){0};
    reply->compile_ms += compile_ms;
    /* The job may still be writing there, unless the daemon has said that it cannot be done. */
    if (!succeeded && client->error.status != 409 && client->error.status != 422)
        matmul_region_close(&client->for_gemm);
    return succeeded;
}

/* The way back to the caller's memory. */
static struct copy unpacking(const struct columns *columns, const void *result, bool is_by_rows)
{
    struct copy copy = columns->copy;
    copy.to = (void *)copy.from;
    copy.to_pitch_bytes = copy.from_pitch_bytes;
    copy.from = result;
    copy.from_pitch_bytes = is_by_rows ? copy.element_bytes : copy.column_bytes;
    copy.from_step_bytes = is_by_rows ? copy.column_count * copy.element_bytes : 0;
    return copy;
}

/* With a full stop for the decimal mark, whatever the program's locale. */
static void write_scalar(char text[SCALAR_TEXT_BYTES], double real, double imaginary)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), before = uselocale(plain);
    snprintf(text, SCALAR_TEXT_BYTES, "\"%.17g,%.17g\"", real, imaginary);
    uselocale(before);
    freelocale(plain);
}

/* Sets the imaginary parts of a square array's diagonal to zero, and perhaps the real parts to one. */
static void set_diagonal(const struct matmul_array *array, bool is_unit)
{
    size_t element_bytes = matmul_dtype_size(array->dtype), real_bytes = is_double(array->dtype) ? 8 : 4;
    for (int64_t i = 0; i < array->shape[0]; i++) {
        char *element = (char *)array->data + (size_t)(i * (array->shape[0] + 1)) * element_bytes;
        memset(element + real_bytes, 0, element_bytes - real_bytes);
        if (is_unit)
            memcpy(element, is_double(array->dtype) ? (void *)&(double){1} : &(float){1}, real_bytes);
    }
}

/* The triangle that the caller does not store is zeros, or the mirror of the other. */
static void fill_other_triangle(const struct blas_call *call, const struct columns *square)
{
    struct copy other = square->copy;
    other.part = call->triangle == MATMUL_UPPER ? MATMUL_LOWER : MATMUL_UPPER;
    other.from = call->routine == TRMM ? NULL : other.from;
    other.from_step_bytes = other.from_pitch_bytes;
    other.from_pitch_bytes = other.element_bytes;
    other.conjugates = call->routine == HEMM;
    matmul_copy_all(&other, 1);
}

/* C = op(A) op(B) by columns is C' = op(B)' op(A)' by rows, so A and B change places. */
static void write_product(char steps[STEPS_TEXT_BYTES], const struct blas_call *call, bool has_c)
{
    const struct matmul_gemm *gemm = &call->gemm;
    const char *for_a = json_words[gemm->a.transpose], *for_b = json_words[gemm->b.transpose];
    char alpha[SCALAR_TEXT_BYTES], beta[SCALAR_TEXT_BYTES];
    write_scalar(alpha, gemm->alpha[0], gemm->alpha[1]);
    write_scalar(beta, gemm->beta[0], gemm->beta[1]);
#define PRODUCT_STEP "{\"op\":\"matmul\",\"trans_a\":%s,\"trans_b\":%s,\"alpha\":%s,"
    steps += sprintf(steps, "[" PRODUCT_STEP "\"a\":\"b\",\"b\":\"a\",\"beta\":%s,\"c\":%s", for_b, for_a, alpha, beta,
                     has_c ? "\"c\"" : "null");
    write_scalar(alpha, gemm->alpha[0], call->routine == HER2K ? -gemm->alpha[1] : gemm->alpha[1]);
    if (call->routine == SYR2K || call->routine == HER2K)
        steps += sprintf(steps, ",\"as\":\"first\"}," PRODUCT_STEP "\"a\":\"a\",\"b\":\"b\",\"c\":\"first\"", for_b,
                         for_a, alpha);
    strcpy(steps, "}]");
}

static bool multiply(struct matmul_client *client, const struct blas_call *call, bool checks_range,
                     struct matmul_reply *reply)
{
    const struct matmul_gemm *gemm = &call->gemm;
    *reply = (struct matmul_reply){0};
    struct columns a, b, c, *square = call->is_on_right ? &b : &a;
    if (gemm->dtype == MATMUL_I8 || !describe_columns(&a, gemm->dtype, &gemm->a, gemm->m, gemm->k) ||
        !describe_columns(&b, gemm->dtype, &gemm->b, gemm->k, gemm->n) ||
        !describe_columns(&c, gemm->dtype, &(struct matmul_columns){gemm->c, gemm->c_leading, 0}, gemm->m, gemm->n) ||
        (gemm->part != MATMUL_WHOLE && gemm->m != gemm->n))
        return client_fail(client, "usage",
                           "a gemm needs a dtype other than i8, sizes of zero or more, data, leading dimensions that "
                           "hold a column, and for a triangle m equal to n");
    c.copy.part = gemm->part;
    square->copy.part = call->triangle;
    bool has_c = gemm->beta[0] != 0 || gemm->beta[1] != 0;
    /* A matrix times its own transpose travels once, and the daemon computes half of the result. */
    bool b_is_a = gemm->a.data == gemm->b.data && gemm->a.leading == gemm->b.leading &&
                  matmul_arrays_match(&a.packed, &b.packed) && call->triangle == MATMUL_WHOLE;
    struct columns out = c, none = {0};
    struct columns *const placed[] = {&a, b_is_a ? &none : &b, has_c ? &c : &none, &out};
    if (!place(client, placed, 4))
        return false;
    if (call->triangle != MATMUL_WHOLE)
        fill_other_triangle(call, square);
    matmul_copy_all((struct copy[]){a.copy, placed[1]->copy, placed[2]->copy}, 3);
    if (call->routine == HEMM || call->has_unit_diagonal)
        set_diagonal(&square->packed, call->has_unit_diagonal);

    char steps[STEPS_TEXT_BYTES];
    write_product(steps, call, has_c);
    if (!run_steps(client, steps, (const struct columns *[]){&a, b_is_a ? &a : &b, has_c ? &c : NULL}, &out.packed,
                   reply))
        return false;
    if (call->routine == HERK || call->routine == HER2K)
        set_diagonal(&out.packed, false);
    /* The program's own BLAS computes a result again if it is out of range, so one that replaces an operand is checked
       first. Any other is checked as it is copied. */
    struct copy result = unpacking(&c, out.packed.data, false), checked = result;
    checked.to = checks_range && !has_c && call->routine != TRMM ? result.to : NULL;
    if (checks_range && !matmul_copy_in_range(gemm, checked, a.copy, b.copy, has_c ? &c.copy : NULL))
        return client_fail(client, OUT_OF_RANGE_CODE, "the result is not finite, or may have underflowed");
    matmul_copy_all(&result, !checked.to);
    return true;
}

bool matmul_gemm(struct matmul_client *client, const struct matmul_gemm *gemm, struct matmul_reply *reply)
{
    bool succeeded = multiply(client, &(struct blas_call){GEMM, .gemm = *gemm}, false, reply);
    matmul_region_rest(&client->for_gemm);
    return succeeded;
}

struct solving {
    const struct blas_call *call;
    struct columns a, b, out; /* out first holds what is to be factored, and the factors go to a */
    bool is_a_by_rows;
    int64_t *pivots, *rows; /* gemm.k pivots that count from 0, and the order in which they leave the rows */
};

/* A solve's result comes by rows. It has the shape of `like`, transposed if that is asked for, and takes its place. */
static bool run_solver(struct matmul_client *client, const char *steps, const struct columns *const inputs[3],
                       const struct columns *like, bool is_transposed, struct matmul_reply *reply)
{
    const int64_t *shape = like->packed.shape;
    struct matmul_array out = {like->packed.dtype, 2, {shape[is_transposed], shape[!is_transposed]}, like->copy.to};
    const struct copy whole = plain_copy(NULL, out.data, like->copy.column_bytes * like->copy.column_count), none = {0};
    return run_steps(client, steps, inputs, &out, reply) &&
           (matmul_copy_in_range(&(struct matmul_gemm){.dtype = out.dtype}, whole, none, none, NULL) ||
            client_fail(client, OUT_OF_RANGE_CODE, "the result is not finite"));
}

/* They follow the factors in the body, or if those went to a region, they are in the description. */
static bool read_pivots(struct matmul_client *client, struct solving *solving, const struct matmul_reply *reply)
{
    int64_t count = 0, wanted = solving->call->gemm.k;
    cJSON *description = cJSON_Parse(reply->body);
    for (const cJSON *pivot = json_first(description, "indices"); pivot && count < wanted; pivot = pivot->next)
        solving->pivots[count++] = pivot->valueint;
    cJSON_Delete(description);
    for (; reply->indices.data && reply->indices.dtype == MATMUL_I64 && count < MIN(wanted, reply->indices.shape[0]);
         count++)
        solving->pivots[count] = ((const int64_t *)reply->indices.data)[count];
    return count == wanted || client_fail(client, "bad_reply", "the reply does not have the pivots");
}

/* An upper triangle by columns is the lower one of the transpose, whose factor by rows is the one wanted by columns. */
static bool factor(struct matmul_client *client, struct solving *solving, struct matmul_reply *reply)
{
    const struct blas_call *call = solving->call;
    struct columns given = solving->a;
    given.packed.data = given.copy.to = solving->out.copy.to;
    matmul_copy_all(&given.copy, 1);
    solving->is_a_by_rows = call->triangle != MATMUL_UPPER;
    char steps[STEPS_TEXT_BYTES];
    sprintf(steps, "[{\"op\":\"factor\",\"a\":{\"name\":\"a\",\"transposed\":%s},\"assume\":\"%s\"}]",
            json_words[solving->is_a_by_rows], call->pivots ? "general" : "positive");
    return run_solver(client, steps, (const struct columns *[3]){&given}, &solving->a, true, reply) &&
           (!call->pivots || read_pivots(client, solving, reply));
}

/* For a transposed system the exchanges are undone, so they go in reverse. */
static bool order_rows(struct matmul_client *client, struct solving *solving)
{
    const struct blas_call *call = solving->call;
    int64_t count = call->gemm.k, *rows = solving->rows;
    for (int64_t i = 0; i < count; i++)
        rows[i] = i;
    for (int64_t turn = 0; turn < count; turn++) {
        int64_t i = call->gemm.a.transpose ? count - 1 - turn : turn, row = rows[i];
        int64_t other =
            call->routine == GETRS ? read_integer(call->pivots, i, call->integer_bytes) - 1 : solving->pivots[i];
        if (other < 0 || other >= count)
            return client_fail(client, "usage", "a pivot is outside the matrix");
        rows[i] = rows[other];
        rows[other] = row;
    }
    return true;
}

/* On the right, X op(A) = B is op(A') X' = B', for which the arrays serve as they are. */
static void write_substitutions(char steps[STEPS_TEXT_BYTES], const struct solving *solving)
{
    const struct blas_call *call = solving->call;
    const struct matmul_gemm *gemm = &call->gemm;
    const char *b = "b", *views_a = json_words[!call->is_on_right && !solving->is_a_by_rows];
    enum matmul_transpose transpose = call->is_on_right ? gemm->b.transpose : gemm->a.transpose;
    *steps++ = '[';
    if (gemm->alpha[0] != 1 || gemm->alpha[1] != 0) {
        char alpha[SCALAR_TEXT_BYTES];
        write_scalar(alpha, gemm->alpha[0], gemm->alpha[1]);
        steps += sprintf(steps, "{\"op\":\"einsum\",\"equation\":\"ij\",\"a\":\"b\",\"alpha\":%s,\"as\":\"%s\"},",
                         alpha, b = "scaled");
    }
    for (int turn = 0; turn < (call->routine >= GETRS ? 2 : 1); turn++) {
        bool is_lower = (call->triangle == MATMUL_LOWER) != call->is_on_right, is_unit = call->has_unit_diagonal;
        if (call->pivots)
            is_unit = is_lower = turn == (transpose != MATMUL_AS_STORED);
        else if (call->routine >= GETRS)
            transpose = turn == is_lower ? MATMUL_CONJUGATED : MATMUL_AS_STORED;
        steps += sprintf(steps,
                         "{\"op\":\"solve\",\"a\":{\"name\":\"a\",\"transposed\":%s},\"trans_a\":%s,\"assume\":\"%s\","
                         "\"unit_diagonal\":%s,\"b\":\"%s\",\"trans_b\":%s,\"as\":\"x%d\"},",
                         views_a, json_words[transpose], is_lower ? "lower" : "upper", json_words[is_unit],
                         turn ? "x0" : b, json_words[!call->is_on_right && !turn], turn);
    }
    steps[-1] = ']';
}

static bool substitute(struct matmul_client *client, struct solving *solving, struct matmul_reply *reply)
{
    const struct blas_call *call = solving->call;
    if (call->pivots && !order_rows(client, solving))
        return false;
    struct copy copies[] = {solving->b.copy, solving->a.copy};
    struct copy result = unpacking(&solving->b, solving->out.packed.data, !call->is_on_right);
    (call->gemm.a.transpose ? &result : copies)->rows = call->pivots ? solving->rows : NULL;
    matmul_copy_all(copies, call->routine >= GESV ? 1 : 2);
    char steps[STEPS_TEXT_BYTES];
    write_substitutions(steps, solving);
    const struct columns *const inputs[3] = {&solving->a, &solving->b};
    bool is_solved = run_solver(client, steps, inputs, &solving->out, !call->is_on_right, reply);
    matmul_copy_all(&result, is_solved);
    return is_solved;
}

static bool solve(struct matmul_client *client, const struct blas_call *call, struct matmul_reply *reply)
{
    const struct matmul_gemm *gemm = &call->gemm;
    bool factors = call->routine >= GESV, substitutes = call->routine < GETRF;
    struct solving solving = {call, .pivots = calloc(2 * (size_t)gemm->k, sizeof(int64_t))};
    if (!solving.pivots)
        return client_out_of_memory(client);
    solving.rows = solving.pivots + gemm->k;
    describe_columns(&solving.a, gemm->dtype, call->is_on_right ? &gemm->b : &gemm->a, substitutes ? gemm->k : gemm->m,
                     substitutes ? gemm->k : gemm->n);
    describe_columns(&solving.b, gemm->dtype, &(struct matmul_columns){gemm->c, gemm->c_leading, 0}, gemm->m,
                     substitutes ? gemm->n : 0);
    solving.a.copy.part = call->triangle;
    solving.out = solving.b;
    solving.out.size_bytes = MAX(solving.b.size_bytes, factors ? solving.a.size_bytes : 0);
    bool succeeded = place(client, (struct columns *[]){&solving.a, &solving.b, &solving.out}, 3) &&
                     (!factors || factor(client, &solving, reply)) &&
                     (!substitutes || substitute(client, &solving, reply));
    if (succeeded && factors) {
        const struct copy result = unpacking(&solving.a, solving.a.packed.data, solving.is_a_by_rows);
        matmul_copy_all(&result, 1);
        for (int64_t i = 0; call->pivots && i < gemm->k; i++)
            memcpy((char *)call->pivots + (size_t)i * call->integer_bytes, &(int64_t){solving.pivots[i] + 1},
                   call->integer_bytes);
    }
    free(solving.pivots);
    return succeeded;
}

bool matmul_for_blas(struct matmul_client *client, const struct blas_call *call, struct blas_patience patience,
                     struct matmul_reply *reply)
{
    *reply = (struct matmul_reply){0};
    client->is_for_blas = true;
    client->retry_s = 0;
    client->connection.deadline_s = now_s() + patience.most_s;
    client->connection.after_signal_s = patience.after_signal_s;
    client->needs_spare = patience.needs_spare;
    client->needs_kernels = patience.needs_kernels;
    bool succeeded = call->routine < TRSM ? multiply(client, call, true, reply) : solve(client, call, reply);
    matmul_region_rest(&client->for_gemm);
    matmul_connection_rest(&client->connection);
    return succeeded;
}
