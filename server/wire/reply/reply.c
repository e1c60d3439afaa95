/* Reply bodies in each of the API's formats. */
#include "wire/reply/reply.h"

#include <math.h>
#include <string.h>

#include "array/npy.h"
#include "base/arith.h"
#include "wire/text/array_printer.h"
#include "wire/text/base64.h"

/* Rounds to six decimals, which for a time in milliseconds is a nanosecond. */
static double rounded(double value)
{
    return round(value * 1e6) / 1e6;
}

static void describe_timings(struct writer *writer, const double *timings_ms)
{
    write_object_start(writer, "timings");
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        char key[32];
        memcpy(stpcpy(key, phase_name(phase)), "_ms", sizeof "_ms");
        write_number(writer, key, rounded(timings_ms[phase]));
    }
    write_end(writer);
}

void describe_outcome(struct writer *writer, const struct outcome *outcome)
{
    write_string(writer, "id", outcome->id);
    if (outcome->stored_as[0])
        write_string(writer, "name", outcome->stored_as);
    write_shape(writer, "shape", &outcome->result);
    write_string(writer, "dtype", dtype_name(outcome->result.dtype));
    write_integer(writer, "device", outcome->device_id);
    write_string(writer, "kernel", family_name(outcome->family));
    if (outcome->recipe)
        write_string(writer, "recipe", outcome->recipe);
    write_string(writer, "launch", outcome->device_launch ? "device" : "host");
    write_number(writer, "flops", outcome->flops);
    write_number(writer, "gflops", rounded(outcome->gflops));
    describe_timings(writer, outcome->timings_ms);
}

void describe_matrix(struct writer *writer, const char *name, const struct view *matrix)
{
    write_string(writer, "name", name);
    write_shape(writer, "shape", matrix);
    write_string(writer, "dtype", dtype_name(matrix->dtype));
    write_integer(writer, "bytes", view_size_bytes(matrix));
}

enum {
    DESCRIPTION_MAX_BYTES = 8192,
    SET_ASIDE_MIN_BYTES = 64 * 1024,
    /* A network thread may print this much. Each limit is about 50 microseconds of work. */
    QUICK_JSON_BYTES = 24 * 1024,
    QUICK_BASE64_BYTES = 64 * 1024
};

static int64_t data_text_max_bytes(const struct view *view, enum format format)
{
    if (format_is_text(format))
        return array_text_max_bytes(view);
    return format == FORMAT_BASE64 ? base64_encoded_bytes(view_size_bytes(view)) : 0;
}

int64_t reply_space_bytes(const struct request *request, const struct view *result)
{
    int64_t size_bytes = data_text_max_bytes(result, request->format);
    if (graph_last_step(&request->graph)->indices != NO_VALUE && size_bytes > 0) {
        struct view indices = view_contiguous(DTYPE_I64, result->rank, result->shape);
        size_bytes = saturating_add(size_bytes, array_text_max_bytes(&indices));
    }
    return size_bytes < SET_ASIDE_MIN_BYTES ? 0 : saturating_add(size_bytes, DESCRIPTION_MAX_BYTES);
}

bool reply_is_quick(const struct view *result, enum format format)
{
    return data_text_max_bytes(result, format) <= (format_is_text(format) ? QUICK_JSON_BYTES : QUICK_BASE64_BYTES);
}

static bool render_binary(const struct outcome *outcome, enum format format, struct allocator *allocator,
                          struct reply_body *body, struct error *err)
{
    const struct view *arrays[] = {&outcome->result, &outcome->indices};
    *body =
        (struct reply_body){.content_type = format == FORMAT_NPY ? "application/x-npy" : "application/octet-stream"};
    for (size_t i = 0; i < COUNT_OF(arrays) && view_is_present(arrays[i]); i++) {
        if (format == FORMAT_NPY) {
            struct blob *header = blob_allocate(allocator, NPY_WRITTEN_HEADER_MAX_BYTES, err);
            if (!header) {
                reply_body_release(body);
                return false;
            }
            body->parts[body->part_count++] =
                (struct reply_part){header, header->data, npy_write_header(arrays[i], header->data)};
        }
        reply_body_add_data(body, arrays[i]);
    }
    return true;
}

/* Takes over the reference to `space`, which may be NULL. */
static bool render_csv(const struct view *view, struct blob *space, struct allocator *allocator,
                       struct reply_body *body, struct error *err)
{
    if (!space && !(space = blob_allocate(allocator, (size_t)array_text_max_bytes(view), err)))
        return false;
    size_t size_bytes = (size_t)(print_csv(space->data, view) - (char *)space->data);
    *body = (struct reply_body){"text/csv", 1, {{space, space->data, size_bytes}}};
    return true;
}

static void write_data(struct writer *writer, const struct view *view, enum format format)
{
    if (format == FORMAT_JSON)
        write_array(writer, "data", view);
    if (format != FORMAT_BASE64)
        return;
    char *text = write_value_start(writer, "base64", saturating_add(data_text_max_bytes(view, format), 2));
    if (!text)
        return;
    *text++ = '"';
    text = base64_encode(text, view_data(view), (size_t)view_size_bytes(view));
    *text++ = '"';
    write_value_end(writer, text);
}

bool reply_render(const struct outcome *outcome, enum format format, struct blob *space, struct allocator *allocator,
                  struct reply_body *body, struct error *err)
{
    if (format == FORMAT_NPY || format == FORMAT_RAW) {
        blob_release(space);
        return render_binary(outcome, format, allocator, body, err);
    }
    if (format == FORMAT_CSV)
        return render_csv(&outcome->result, space, allocator, body, err);
    struct writer writer = writer_of_object(allocator, space);
    describe_outcome(&writer, outcome);
    write_data(&writer, &outcome->result, format);
    if (view_is_present(&outcome->indices) &&
        (format != FORMAT_NONE || indices_are_brief(&outcome->indices, &outcome->result)))
        write_array(&writer, "indices", &outcome->indices);
    return writer_finish(&writer, body, err);
}

bool reply_render_matrix(const char *name, const struct view *matrix, enum format format, struct allocator *allocator,
                         struct reply_body *body, struct error *err)
{
    if (format == FORMAT_NPY || format == FORMAT_RAW || format == FORMAT_CSV) /* these have no description */
        return format_check(format, matrix, err) &&
               reply_render(&(struct outcome){.result = *matrix}, format, NULL, allocator, body, err);
    struct writer writer = writer_of_object(allocator, NULL);
    describe_matrix(&writer, name, matrix);
    write_data(&writer, matrix, format);
    return writer_finish(&writer, body, err);
}
