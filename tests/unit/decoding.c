/* Feeds a call to the decoder, with a small store behind it. */
#include "unit/decoding.h"

#include <math.h>
#include <stdlib.h>

#include "base/random.h"

static bool find_matrix(void *context, const char *name, struct view *view, struct error *err)
{
    (void)context;
    if (strcmp(name, "w") == 0)
        *view = view_contiguous(DTYPE_F32, 2, (int64_t[]){2, 3});
    else if (strcmp(name, "counts") == 0)
        *view = view_contiguous(DTYPE_I8, 1, (int64_t[]){3});
    else
        return error_set(err, ERROR_NOT_FOUND, "no matrix is named '%s'", name);
    if (!view_allocate(view, &heap_allocator, err))
        return false;
    for (int64_t i = 0; i < view_element_count(view); i++)
        dtype_store(view->dtype, view->blob->data, i, scalar_from_integer(i));
    return true;
}

/* "r" is 64 bytes of zeros. */
static struct blob *find_region(void *regions, const char *id, struct error *err)
{
    (void)regions;
    if (strcmp(id, "r") != 0) {
        error_format(err, ERROR_NOT_FOUND, "there is no such region");
        return NULL;
    }
    struct blob *region = blob_allocate(&heap_allocator, 64, err);
    if (region) {
        memset(region->data, 0, region->size_bytes);
        region->is_region = true;
    }
    return region;
}

static bool send_query(struct decoder *decoder, struct text query, struct error *err)
{
    while (!text_is_empty(query)) {
        struct text value = text_take_until(&query, '&');
        bool has_value = memchr(value.at, '=', text_length(value));
        struct text key = text_take_until(&value, '=');
        if ((has_value || !text_is_empty(key)) &&
            !decoder_query(decoder, key, has_value ? value : (struct text){0}, err))
            return false;
    }
    return true;
}

/* Each piece has memory of its own, so that a sanitizer sees a read past it or a pointer kept into it. */
static bool send_body(struct decoder *decoder, struct text body, uint64_t seed, struct error *err)
{
    bool splits = seed != 0, accepted = true;
    size_t longest = (size_t)1 << random_next(&seed) % 8;
    while (accepted && !text_is_empty(body)) {
        struct text piece = text_take_bytes(&body, splits ? 1 + random_next(&seed) % longest : SIZE_MAX);
        char *copy = malloc(text_length(piece));
        if (!copy)
            return error_out_of_memory(err);
        memcpy(copy, piece.at, text_length(piece));
        accepted = decoder_feed(decoder, copy, text_length(piece), err);
        free(copy);
    }
    return accepted;
}

bool decode_call(const struct call *call, struct decoded *decoded)
{
    *decoded = (struct decoded){0};
    struct error *err = &decoded->err;
    bool has_operation = call->goal == DECODE_STEP || call->goal == DECODE_INFERENCE;
    struct decoder_setup setup = {
        .goal = call->goal,
        .operation = !has_operation    ? NULL
                     : call->operation ? call->operation
                                       : &matmul_operation,
        .content_type = call->content_type,
        .accept = call->accept,
        .content_length = call->chunked ? -1 : (int64_t)text_length(call->body),
        .inference_header_length = call->inference_header_length ? call->inference_header_length : -1,
        .max_body_bytes = call->max_body_bytes ? call->max_body_bytes : 1 << 30,
        .is_gzipped = call->is_gzipped,
        .allocator = call->allocator ? call->allocator : &heap_allocator,
        .matrices = {find_matrix, find_region, NULL},
    };
    struct decoder *decoder = decoder_create(&setup, err);
    bool accepted = decoder && send_query(decoder, call->query, err) && decoder_begin(decoder, err) &&
                    send_body(decoder, call->body, call->split_seed, err);
    decoded->was_quick = accepted && decoder_finish_is_quick(decoder);
    struct decoder_extras extras = {0};
    accepted = accepted && decoder_finish(decoder, &decoded->request, &extras, err);
    decoded->inference = extras.inference;
    named_arrays_release(&extras.arrays);
    decoder_destroy(decoder);
    return accepted;
}

static bool same_real(double a, double b)
{
    return (isnan(a) && isnan(b)) || (a == b && !signbit(a) == !signbit(b));
}

bool views_are_identical(const struct view *a, const struct view *b)
{
    if (!view_is_present(a) || !view_is_present(b))
        return a->dtype == b->dtype;
    size_t axes_bytes = (size_t)a->rank * sizeof(int64_t);
    if (a->dtype != b->dtype || a->rank != b->rank || a->offset != b->offset ||
        memcmp(a->shape, b->shape, axes_bytes) != 0 || memcmp(a->strides, b->strides, axes_bytes) != 0 ||
        a->blob->size_bytes != b->blob->size_bytes)
        return false;
    if (memcmp(a->blob->data, b->blob->data, a->blob->size_bytes) == 0)
        return true;
    for (int64_t i = 0; i < (int64_t)(a->blob->size_bytes / dtype_size(a->dtype)); i++) {
        struct scalar x = dtype_load(a->dtype, a->blob->data, i), y = dtype_load(b->dtype, b->blob->data, i);
        if (x.integer != y.integer || !same_real(x.re, y.re) || !same_real(x.im, y.im))
            return false;
    }
    return true;
}

static struct blob *allocate_counted(struct allocator *allocator, size_t size_bytes, struct error *err)
{
    struct counting_allocator *counter = (struct counting_allocator *)allocator;
    if (++counter->calls == counter->fail_at || size_bytes > counter->max_blob_bytes) {
        error_format(err, ERROR_OVERLOADED, "no room for %zu bytes", size_bytes);
        return NULL;
    }
    counter->total_bytes += size_bytes;
    return blob_allocate(&heap_allocator, size_bytes, err);
}

struct counting_allocator counting_allocator(size_t max_blob_bytes)
{
    return (struct counting_allocator){.allocator = {allocate_counted}, .max_blob_bytes = max_blob_bytes};
}

struct view *operand_of(struct request *request, enum operand operand)
{
    static struct view absent;
    if (request->graph.step_count > 0)
        return &request->graph.steps->operands[operand];
    return operand == OPERAND_A ? &request->matrix : &absent;
}

enum dtype dtype_of(const struct request *request)
{
    if (request->graph.step_count > 0)
        return request->graph.steps->dtype;
    return request->matrix_dtype ? request->matrix_dtype : dtype_promote(request->matrix.dtype, request->matrix.dtype);
}
