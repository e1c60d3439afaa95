/* Every operation is a contraction: axes that the result keeps and axes that are summed, each with a stride per
 * operand. */
#include "support/reference.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { A, B, C, OPERANDS };

struct axis {
    int64_t extent;
    int64_t strides[OPERANDS];
};

struct axes {
    int count;
    struct axis items[2 * MAX_RANK];
};

struct contraction {
    struct product product; /* with the defaults filled in, and an add written as a * 1 + c */
    struct axes kept, summed;
    enum type out_type;
    const double complex *a, *b; /* of floating types: widened, and conjugated if asked */
};

struct sum {
    wide value;
    double magnitude; /* |a| @ |b| */
    uint64_t wrapped;
};

/* Runs one axis of an operand along `axis`. An extent of 1 broadcasts. */
static void attach(struct axis *axis, int operand, const struct tensor *tensor, int position)
{
    int64_t stride = 1;
    for (int later = position + 1; later < tensor->shape.rank; later++)
        stride *= tensor->shape.extents[later];
    if (tensor->shape.extents[position] != 1) {
        axis->extent = tensor->shape.extents[position];
        axis->strides[operand] += stride;
    }
}

static struct axis *append_axis(struct axes *axes)
{
    axes->items[axes->count] = (struct axis){.extent = 1};
    return &axes->items[axes->count++];
}

/* Aligns the operand's first `count` axes with the last ones so far. */
static void broadcast(struct axes *axes, int operand, const struct tensor *tensor, int count)
{
    for (int i = 0; i < count; i++)
        attach(&axes->items[axes->count - count + i], operand, tensor, i);
}

static void lay_out_matmul(struct contraction *job)
{
    const struct tensor *a = job->product.a, *b = job->product.b;
    int a_rank = a->shape.rank, b_rank = b->shape.rank;
    bool swap_a = job->product.trans_a && a_rank > 1, swap_b = job->product.trans_b && b_rank > 1;
    while (job->kept.count < a_rank - 2 || job->kept.count < b_rank - 2)
        append_axis(&job->kept);
    broadcast(&job->kept, A, a, a_rank - 2);
    broadcast(&job->kept, B, b, b_rank - 2);
    if (a_rank > 1)
        attach(append_axis(&job->kept), A, a, a_rank - 2 + swap_a);
    if (b_rank > 1)
        attach(append_axis(&job->kept), B, b, b_rank - 1 - swap_b);
    attach(append_axis(&job->summed), A, a, a_rank - 1 - swap_a);
    attach(&job->summed.items[0], B, b, b_rank > 1 ? b_rank - 2 + swap_b : 0);
}

static void lay_out_einsum(struct contraction *job)
{
    const char *equation = job->product.equation, *arrow = strstr(equation, "->");
    struct axis *by_letter[128] = {0};
    for (const char *letter = arrow + 2; *letter; letter++)
        by_letter[(int)*letter] = append_axis(&job->kept);
    int operand = A, position = 0;
    for (const char *letter = equation; letter < arrow; letter++) {
        if (*letter == ',') {
            operand = B;
            position = 0;
            continue;
        }
        if (!by_letter[(int)*letter])
            by_letter[(int)*letter] = append_axis(&job->summed);
        attach(by_letter[(int)*letter], operand, operand == A ? job->product.a : job->product.b, position++);
    }
}

static void lay_out_add(struct contraction *job)
{
    struct product *product = &job->product;
    while (job->kept.count < product->a->shape.rank || job->kept.count < product->b->shape.rank)
        append_axis(&job->kept);
    broadcast(&job->kept, A, product->a, product->a->shape.rank);
    product->c = product->b;
    product->b = tensor_filled(product->a->type, SCALAR_SHAPE, 1);
}

static const double complex *widen(const struct tensor *tensor, const char *transpose)
{
    bool conjugates = transpose && strcmp(transpose, "conj") == 0;
    double complex *values = arena_allocate((size_t)tensor->count * sizeof *values);
    for (int64_t i = 0; i < tensor->count; i++)
        values[i] = (double complex)(conjugates ? conjl(tensor_get(tensor, i)) : tensor_get(tensor, i));
    return values;
}

static void lay_out(struct contraction *job)
{
    struct product *product = &job->product;
    if (product->is_add)
        lay_out_add(job);
    else if (product->equation)
        lay_out_einsum(job);
    else
        lay_out_matmul(job);
    if (product->c)
        broadcast(&job->kept, C, product->c, product->c->shape.rank);
    if (job->summed.count == 0)
        append_axis(&job->summed);
    if (!product->is_scaled) {
        product->alpha = 1;
        product->beta = product->c != NULL;
    }
    job->out_type = product->widens || product->a->type == I8 ? types[product->a->type].accumulator : product->a->type;
    job->a = widen(product->a, product->trans_a);
    job->b = widen(product->b, product->trans_b);
}

static uint64_t integer_bits(wide value)
{
    return (uint64_t)(int64_t)creall(value);
}

static void sum_line(const struct contraction *job, const struct axis *axis, int64_t a, int64_t b, struct sum *sum)
{
    int64_t a_step = axis->strides[A], b_step = axis->strides[B];
    long double real = 0, imaginary = 0;
    double magnitude = 0;
    if (type_is_integer(job->out_type)) {
        for (int64_t i = 0; i < axis->extent; i++, a += a_step, b += b_step)
            sum->wrapped += integer_bits(tensor_get(job->product.a, a)) * integer_bits(tensor_get(job->product.b, b));
    } else if (types[job->out_type].is_complex) {
        for (int64_t i = 0; i < axis->extent; i++, a += a_step, b += b_step) {
            double complex x = job->a[a], y = job->b[b];
            real += (long double)creal(x) * creal(y) - (long double)cimag(x) * cimag(y);
            imaginary += (long double)creal(x) * cimag(y) + (long double)cimag(x) * creal(y);
            magnitude +=
                sqrt((creal(x) * creal(x) + cimag(x) * cimag(x)) * (creal(y) * creal(y) + cimag(y) * cimag(y)));
        }
    } else {
        for (int64_t i = 0; i < axis->extent; i++, a += a_step, b += b_step) {
            real += (long double)creal(job->a[a]) * creal(job->b[b]);
            magnitude += fabs(creal(job->a[a]) * creal(job->b[b]));
        }
    }
    sum->value += real + imaginary * I;
    sum->magnitude += magnitude;
}

static void sum_from(const struct contraction *job, int depth, int64_t a, int64_t b, struct sum *sum)
{
    const struct axis *axis = &job->summed.items[depth];
    if (depth == job->summed.count - 1) {
        sum_line(job, axis, a, b, sum);
        return;
    }
    for (int64_t i = 0; i < axis->extent; i++)
        sum_from(job, depth + 1, a + i * axis->strides[A], b + i * axis->strides[B], sum);
}

/* The exact value of a floating element, and how far from it the result may be. */
static wide finish(const struct contraction *job, struct sum sum, wide c, long double *bound)
{
    const struct product *product = &job->product;
    const struct type_info *out = &types[job->out_type];
    long double eps = ldexpl(out->is_complex ? 2 : 1, 1 - types[out->accumulator].precision_bits), k = 1;
    for (int i = 0; i < job->summed.count; i++)
        k *= (long double)job->summed.items[i].extent;
    wide value = out->is_complex ? product->alpha * sum.value + product->beta * c
                                 : creall(product->alpha) * creall(sum.value) + creall(product->beta) * creall(c);
    long double magnitude = cabsl(product->alpha) * sum.magnitude;
    *bound = (k + 4) * eps * (magnitude + cabsl(product->beta * c)) + (product->is_tf32 ? 0x1p-9L * magnitude : 0);
    if (product->activation) {
        /* No activation's slope is over 1.13. */
        *bound = 1.13L * *bound + (strcmp(product->activation, "relu") != 0 ? 8 * eps * cabsl(value) : 0);
        value = exact_activation(product->activation, creall(value));
    }
    *bound += ldexpl(fmaxl(cabsl(value) + *bound, ldexpl(0.5L, out->min_exponent)), -out->precision_bits);
    return value;
}

static bool is_within(wide actual, wide expected, long double bound)
{
    if (isnan(creall(expected)))
        return isnan(creall(actual));
    return isinf(creall(expected)) ? actual == expected : cabsl(actual - expected) <= bound;
}

static const char *element_mismatch(const struct contraction *job, const struct tensor *result, int64_t index)
{
    const struct product *product = &job->product;
    int64_t at[OPERANDS] = {0}, rest = index;
    for (int i = job->kept.count - 1; i >= 0; rest /= job->kept.items[i--].extent) {
        for (int operand = A; operand < OPERANDS; operand++)
            at[operand] += rest % job->kept.items[i].extent * job->kept.items[i].strides[operand];
    }
    struct sum sum = {0};
    if (product->alpha != 0)
        sum_from(job, 0, at[A], at[B], &sum);
    wide c = product->beta != 0 ? tensor_get(product->c, at[C]) : 0, actual = tensor_get(result, index), expected;
    long double bound = 0;
    if (type_is_integer(job->out_type)) {
        uint64_t bits = integer_bits(product->alpha) * sum.wrapped + integer_bits(product->beta) * integer_bits(c);
        expected = (long double)(job->out_type == I32 ? (int32_t)bits : (int64_t)bits);
    } else {
        expected = finish(job, sum, c, &bound);
    }
    if (is_within(actual, expected, bound))
        return NULL;
    return text("element %" PRId64 " is %.20Lg%+Lgi, not within %Lg of %.20Lg%+Lgi", index, creall(actual),
                cimagl(actual), bound, creall(expected), cimagl(expected));
}

const char *product_mismatch(struct product product, const struct tensor *result)
{
    void *mark = arena_mark();
    struct contraction job = {.product = product};
    lay_out(&job);
    struct shape shape = {job.kept.count, {0}};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.extents[axis] = job.kept.items[axis].extent;
    if (result->type != job.out_type || strcmp(shape_list(shape), shape_list(result->shape)) != 0)
        return text("the result is %s (%s), not %s (%s)", types[result->type].name, shape_list(result->shape),
                    types[job.out_type].name, shape_list(shape));
    uint64_t seed = 1;
    int64_t longest_step = product.sample_count ? 2 * (result->count / product.sample_count) + 1 : 1;
    for (int64_t index = result->count - 1; index >= 0; index -= random_between(&seed, 1, longest_step)) {
        const char *mismatch = element_mismatch(&job, result, index);
        if (mismatch)
            return mismatch;
    }
    arena_release(mark);
    return NULL;
}

struct product product_random(enum type type, int64_t m, int64_t n, int64_t k, uint64_t *seed)
{
    const struct tensor *a = tensor_random(type, SHAPE(m, k), seed);
    return (struct product){.a = a, .b = tensor_random(type, SHAPE(k, n), seed)};
}

static const char *option(const char *name, const char *value)
{
    return value ? text("&%s=%s", name, value) : "";
}

static const char *scalar_text(wide value)
{
    return cimagl(value) != 0 ? text("%.20Lg,%.20Lg", creall(value), cimagl(value)) : text("%.20Lg", creall(value));
}

char *product_path(struct product product, const char *query)
{
    const char *options =
        text("%s%s%s%s%s%s%s%s%s%s", option("equation", product.equation), option("trans_a", product.trans_a),
             option("trans_b", product.trans_b), option("alpha", product.is_scaled ? scalar_text(product.alpha) : NULL),
             option("beta", product.is_scaled ? scalar_text(product.beta) : NULL),
             option("out_dtype", product.widens ? "f32" : NULL), option("precision", product.is_tf32 ? "tf32" : NULL),
             option("activation", product.activation), *query ? "&" : "", query);
    const char *route = product.is_add ? "add" : product.equation ? "einsum" : "matmul";
    return *options ? text("/v1/%s?%s", route, options + 1) : text("/v1/%s", route);
}

struct bytes product_body(struct product product)
{
    return JOIN(npy_encode(product.a), npy_encode(product.b), product.c ? npy_encode(product.c) : bytes_of(""));
}

struct reply expect_product(struct reply reply, struct product product)
{
    const char *mismatch = reply.status == 200 ? product_mismatch(product, reply_tensor(reply))
                                               : text("status %d %.600s", reply.status, reply.body.data);
    if (mismatch)
        fail_with("%s on %s (%s) and (%s): %s", reply.path, types[product.a->type].name, shape_list(product.a->shape),
                  shape_list(product.b->shape), mismatch);
    return reply;
}

struct reply check_product(const struct daemon *daemon, struct product product, const char *query)
{
    return expect_product(http_post(daemon, product_path(product, query), product_body(product)), product);
}
