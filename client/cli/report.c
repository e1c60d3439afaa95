#include "report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common.h"

enum { LARGE_UPLOAD_BYTES = 32 << 20 };

struct text {
    char text[200];
};

static struct text size_text(double size_bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    for (; size_bytes >= 1024 && unit < 4; unit++)
        size_bytes /= 1024;
    struct text size;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit > 0, size_bytes, units[unit]);
    return size;
}

static const char *string_of(const cJSON *object, const char *key)
{
    const char *value = json_text(object, key);
    return value ? value : "?";
}

static struct text joined(const cJSON *list, const char *separator)
{
    struct text all = {""};
    for (const cJSON *item = list ? list->child : NULL; item; item = item->next) {
        size_t used = strlen(all.text);
        if (cJSON_IsString(item))
            snprintf(all.text + used, sizeof all.text - used, "%s%s", used ? separator : "", item->valuestring);
        else
            snprintf(all.text + used, sizeof all.text - used, "%s%.0f", used ? separator : "", item->valuedouble);
    }
    return all;
}

void report_devices(const cJSON *document)
{
    printf("%-3s %-11s %-8s %10s  %-20s %s\n", "ID", "TYPE", "STATE", "MEMORY", "KERNELS", "NAME");
    for (const cJSON *device = json_first(document, "devices"); device; device = device->next)
        printf("%-3.0f %-11s %-8s %10s  %-20s %s\n", json_number(device, "id"), string_of(device, "type"),
               string_of(device, "state"),
               size_text(json_number(json_member(device, "limits"), "global_mem_bytes")).text,
               joined(json_member(device, "kernels"), ",").text, string_of(device, "name"));
}

void report_matrices(const cJSON *document)
{
    printf("%-5s %-20s %10s  %s\n", "TYPE", "SHAPE", "SIZE", "NAME");
    for (const cJSON *matrix = json_first(document, "matrices"); matrix; matrix = matrix->next) {
        struct text shape = joined(json_member(matrix, "shape"), "x");
        printf("%-5s %-20s %10s  %s%s\n", string_of(matrix, "dtype"), *shape.text ? shape.text : "scalar",
               size_text(json_number(matrix, "bytes")).text, string_of(matrix, "name"),
               cJSON_IsTrue(json_member(matrix, "shared")) ? " (shared)" : "");
    }
}

void report_deleted(const cJSON *document)
{
    printf("%.0f\n", json_number(document, "deleted"));
}

void report_jobs(const cJSON *document)
{
    printf("%-32s %-9s %-5s %10s  %s\n", "ID", "STATE", "KIND", "AGE", "CALLER");
    for (const cJSON *job = json_first(document, "jobs"); job; job = job->next)
        printf("%-32s %-9s %-5s %8.1f s  %s\n", string_of(job, "id"), string_of(job, "state"),
               cJSON_IsTrue(json_member(job, "async")) ? "async" : "sync", json_number(job, "age_s"),
               string_of(job, "caller"));
}

/* "2.0 MiB of 8.0 GiB", or only the first without a limit. */
static struct text use_text(const cJSON *holder, const char *key, const char *limit_key)
{
    const cJSON *limit = json_member(json_member(holder, "limits"), limit_key);
    struct text use;
    snprintf(use.text, sizeof use.text, "%.32s%s%.32s", size_text(json_number(holder, key)).text, limit ? " of " : "",
             limit ? size_text(limit->valuedouble).text : "");
    return use;
}

static void report_caller(const cJSON *caller)
{
    printf("%6g %-22s %-22s %6.0f %7.0f %9.0f %7.0f %8.1f s  %s\n", json_number(caller, "weight"),
           use_text(caller, "store_bytes", "store").text, use_text(caller, "memory_bytes", "memory").text,
           json_number(caller, "queued"), json_number(caller, "running"), json_number(caller, "requests"),
           json_number(caller, "refusals"), json_number(caller, "device_s"), string_of(caller, "name"));
}

void report_status(const cJSON *status)
{
    const cJSON *own = json_member(status, "caller"), *all = json_member(status, "callers");
    printf("matmuld %s, up %.0f s; you are %s%s\n", string_of(status, "version"), json_number(status, "uptime_s"),
           string_of(own, "name"), cJSON_IsTrue(json_member(own, "read_only")) ? ", read only" : "");
    printf("jobs: %.0f queued, %.0f running, %.0f done, %.0f failed\n", json_number(status, "queued"),
           json_number(status, "running"), json_number(status, "jobs_done"), json_number(status, "jobs_failed"));
    printf("store: %s; memory: %s\n\n", use_text(status, "store_bytes", "store_memory").text,
           use_text(status, "memory_bytes", "memory").text);
    printf("WEIGHT %-22s %-22s QUEUED RUNNING  REQUESTS REFUSED     DEVICE  CALLER\n", "STORE", "MEMORY");
    if (!all)
        report_caller(own);
    for (const cJSON *caller = all ? all->child : NULL; caller; caller = caller->next)
        report_caller(caller);
}

void report_timings(const struct matmul_reply *reply)
{
    const struct matmul_array *result = &reply->result;
    for (int axis = 0; axis < result->rank; axis++)
        fprintf(stderr, "%" PRId64 "%s", result->shape[axis], axis + 1 < result->rank ? "x" : " ");
    if (result->data)
        fprintf(stderr, "%s ", matmul_dtype_name(result->dtype));
    fprintf(stderr, "on device %d (%s): kernel %.3f ms, queue %.3f ms, ", reply->device, reply->kernel,
            reply->kernel_ms, reply->queue_ms);
    if (reply->compile_ms > 0)
        fprintf(stderr, "compile %.3f ms, ", reply->compile_ms);
    fprintf(stderr, "total %.3f ms\n", reply->total_ms);
}

bool progress_show(void *context, int64_t sent_bytes, int64_t send_total, int64_t received_bytes, int64_t receive_total)
{
    struct progress *progress = context;
    double at_s = now_s();
    if (progress->began_s == 0)
        progress->began_s = at_s;
    bool is_worth_showing = at_s - progress->began_s >= 0.5 || send_total >= LARGE_UPLOAD_BYTES;
    if (!is_worth_showing || at_s - progress->shown_s < 0.1)
        return true;
    progress->shown_s = at_s;

    bool is_receiving = received_bytes > 0;
    double done = (double)(is_receiving ? received_bytes : sent_bytes),
           total = (double)(is_receiving ? receive_total : send_total);
    if (done >= total)
        fprintf(stderr, "\r\033[Kwaiting for the daemon, %.0f s", at_s - progress->began_s);
    else
        fprintf(stderr, "\r\033[K%s [%-20.*s] %s of %s", is_receiving ? "receiving" : "sending",
                (int)(20 * done / total), "====================", size_text(done).text, size_text(total).text);
    return true;
}

void progress_clear(struct progress *progress)
{
    if (progress->shown_s > 0)
        fputs("\r\033[K", stderr);
    progress->shown_s = 0;
}

enum { MAX_WHOLE_ELEMENTS = 1000, EDGE = 3, CELL_BYTES = 64 };

struct printer {
    const struct matmul_array *array;
    bool abbreviates;
    bool only_measures;
    int width;
};

/* f16 has 10 bits of fraction, and bf16 has 7. */
static double half_value(uint16_t bits, int fraction_bits)
{
    int one = 1 << fraction_bits, top = 0x7FFF / one, exponent = (bits & 0x7FFF) / one, fraction = bits % one;
    double size = exponent == top ? (fraction ? NAN : INFINITY)
                                  : ldexp(exponent ? one + fraction : 2 * fraction, exponent - top / 2 - fraction_bits);
    return bits >> 15 ? -size : size;
}

static int format_cell(const struct matmul_array *array, int64_t index, char cell[CELL_BYTES])
{
    const float *floats = array->data;
    const double *doubles = array->data;
    const uint16_t *halves = array->data;
    switch (array->dtype) {
    case MATMUL_F16:
        return snprintf(cell, CELL_BYTES, "%.5g", half_value(halves[index], 10));
    case MATMUL_BF16:
        return snprintf(cell, CELL_BYTES, "%.4g", half_value(halves[index], 7));
    case MATMUL_F32:
        return snprintf(cell, CELL_BYTES, "%.7g", floats[index]);
    case MATMUL_F64:
        return snprintf(cell, CELL_BYTES, "%.10g", doubles[index]);
    case MATMUL_C64:
        return snprintf(cell, CELL_BYTES, "%.7g%+.7gj", floats[2 * index], floats[2 * index + 1]);
    case MATMUL_C128:
        return snprintf(cell, CELL_BYTES, "%.10g%+.10gj", doubles[2 * index], doubles[2 * index + 1]);
    case MATMUL_I8:
        return snprintf(cell, CELL_BYTES, "%d", ((const int8_t *)array->data)[index]);
    case MATMUL_I32:
        return snprintf(cell, CELL_BYTES, "%" PRId32, ((const int32_t *)array->data)[index]);
    default:
        return snprintf(cell, CELL_BYTES, "%" PRId64, ((const int64_t *)array->data)[index]);
    }
}

static void put(const struct printer *printer, int width, const char *text)
{
    if (!printer->only_measures)
        printf("%*s", width, text);
}

static void separate(const struct printer *printer, int axis)
{
    int depth = printer->array->rank - axis;
    put(printer, 0, depth == 1 ? " " : depth == 2 ? "\n" : "\n\n");
    put(printer, depth == 1 ? 0 : axis + 1, "");
}

/* `index` counts the sub-arrays of this depth. */
static void walk(struct printer *printer, int axis, int64_t index) // NOLINT(misc-no-recursion): at most 8 deep
{
    if (axis == printer->array->rank) {
        char cell[CELL_BYTES];
        int length = format_cell(printer->array, index, cell);
        printer->width = length > printer->width ? length : printer->width;
        put(printer, printer->width, cell);
        return;
    }
    int64_t extent = printer->array->shape[axis];
    put(printer, 0, "[");
    for (int64_t i = 0; i < extent; i++) {
        if (i > 0)
            separate(printer, axis);
        if (printer->abbreviates && i == EDGE && extent - EDGE > EDGE) {
            put(printer, 0, "...");
            i = extent - EDGE - 1;
        } else {
            walk(printer, axis + 1, index * extent + i);
        }
    }
    put(printer, 0, "]");
}

void print_array(const struct matmul_array *array)
{
    double count = 1;
    bool is_empty = false;
    for (int axis = 0; axis < array->rank; axis++) {
        count *= fmax((double)array->shape[axis], 1);
        is_empty |= array->shape[axis] == 0;
    }
    struct printer printer = {array, .abbreviates = count > MAX_WHOLE_ELEMENTS && (is_empty || isatty(STDOUT_FILENO)),
                              .only_measures = true};
    walk(&printer, 0, 0);
    printer.only_measures = false;
    walk(&printer, 0, 0);
    putchar('\n');
}
