/* The JSON members that describe results, matrices and errors. */
#include "wire/reply/describe.h"

#include <math.h>
#include <string.h>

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
    write_object_end(writer);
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

void describe_error(struct writer *writer, const struct error *error, int status, const char *title)
{
    char type[64] = "urn:matmuld:error:";
    strncat(type, error_code_name(error->code), sizeof type - strlen(type) - 1);
    write_string(writer, "type", type);
    write_string(writer, "title", title);
    write_integer(writer, "status", status);
    write_string(writer, "code", error_code_name(error->code));
    write_string(writer, "detail", error->detail);
    if (error->needed_bytes > 0)
        write_integer(writer, "needed_bytes", error->needed_bytes);
}
