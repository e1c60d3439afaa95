/* A job's peak memory, and how it and the job's time grow when the job is a batch of ten such products. */
#include <math.h>

#include "base/arith.h"
#include "bench/bench.h"
#include "bench/payload.h"
#include "bench/series.h"
#include "support/files.h"

enum { GROWTH = 10, SIZE_COUNT = 2 };

/* Growth counts as in proportion up to this much over it. */
static const double growth_slack = 1.25;

static const struct row {
    const char *name, *description;
    bool on_cpu;
    enum payload_kind kind;
    int size;
    const char *mode;
} rows[] = {
    {"binary-4096", "binary 4096³ f32", false, PAYLOAD_NPY, 4096, "f32"},
    {"binary-1024", "binary 1024³ f32", true, PAYLOAD_NPY, 1024, "f32"},
    {"json-512", "JSON 512³ f64", true, PAYLOAD_JSON, 512, "f64"},
};

struct usage {
    double time_ms;
    double data_mib, text_mib; /* operands plus result; the JSON of both request and reply */
    double peak_mib;
};

static double mib(size_t size_bytes)
{
    return (double)size_bytes / (1 << 20);
}

/* The sizes take turns, since a machine's speed drifts. A turn's first call refills the caches, and is not counted. */
static bool time_calls(struct bench *bench, const struct payload *const *payloads, struct usage *usages,
                       struct error *err)
{
    struct daemon *daemon = bench_start_daemon(bench);
    struct client *clients[SIZE_COUNT] = {client_open(daemon), client_open(daemon)};
    struct series *times_ms = arena_allocate(SIZE_COUNT * sizeof *times_ms);
    for (int turn = 0; turn < bench->rounds * SIZE_COUNT; turn++) {
        int size = turn % SIZE_COUNT;
        double time_ms;
        for (int call = 0; call < 2; call++)
            if (!client_call(clients[size], &payloads[size]->request, &time_ms, err))
                return false;
        series_add(&times_ms[size], time_ms);
    }
    for (int size = 0; size < SIZE_COUNT; size++) {
        usages[size].time_ms = series_median(&times_ms[size]);
        if (!payload_check(payloads[size], clients[size], err))
            return false;
    }
    return true;
}

/* The rise in resident memory during a new daemon's first job. Its programs are on disk by now, so no compiler runs. */
static bool measure_peak(struct bench *bench, const struct payload *payload, struct usage *usage, struct error *err)
{
    struct daemon *daemon = bench_start_daemon(bench);
    struct client *client = client_open(daemon);
    file_write(text("/proc/%d/clear_refs", daemon->pid), bytes_of("5")); /* resets VmHWM */
    int64_t idle_bytes = daemon_process_bytes(daemon, "VmRSS");
    double time_ms;
    if (!client_call(client, &payload->request, &time_ms, err))
        return false;
    const struct sample *sample = payload->sample;
    usage->peak_mib = mib(daemon_process_bytes(daemon, "VmHWM") - idle_bytes);
    usage->data_mib = mib(sample->a->size_bytes + sample->b->size_bytes + sample->out->size_bytes);
    usage->text_mib =
        payload->kind == PAYLOAD_JSON ? mib(message_body_bytes(&payload->request) + client->body_bytes) : 0;
    return true;
}

static void measure(struct bench *bench, const struct row *row, struct usage *usages)
{
    static const int batches[SIZE_COUNT] = {1, GROWTH};
    void *outer_mark = arena_mark();
    struct sample samples[SIZE_COUNT] = {0};
    const struct payload *payloads[SIZE_COUNT];
    for (int size = 0; size < SIZE_COUNT; size++) {
        usages[size] = (struct usage){NAN, NAN, NAN, NAN};
        const char *sizes = text("%dx%dx%dx%d", batches[size], row->size, row->size, row->size);
        payloads[size] = payload_create(row->kind, sizes, row->mode, &samples[size]);
    }
    void *mark = arena_mark();
    struct error err;
    bool ok = time_calls(bench, payloads, usages, &err);
    for (int size = 0; size < SIZE_COUNT; size++) {
        arena_release(mark);
        ok = ok && measure_peak(bench, payloads[size], &usages[size], &err);
        const char *name = text("%s-x%d", row->name, batches[size]);
        bench_record(bench,
                     &(struct figure){"growth", name, row->mode, "matmuld", usages[size].time_ms, "ms", NAN, NAN});
        bench_record(bench,
                     &(struct figure){"growth", name, row->mode, "matmuld", usages[size].peak_mib, "MiB", NAN, NAN});
        sample_release(&samples[size]);
    }
    if (!ok)
        bench_fail(bench, row->name, "matmuld", &err);
    arena_release(outer_mark);
}

static void print_usage(const char *name, const char *description, const struct usage *usage)
{
    printf("| %s | %s | %s | %s | %s | %s | %s |\n", name, description, cell_number(usage->time_ms),
           cell_number(usage->data_mib), usage->text_mib > 0 ? cell_number(usage->text_mib) : "",
           cell_number(usage->peak_mib),
           cell_target(usage->peak_mib, floor(2 * usage->data_mib + usage->text_mib), true));
}

void run_growth_section(struct bench *bench)
{
    bool has_heading = false;
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        if (!bench_wants(bench, row->name, row->on_cpu, !row->on_cpu))
            continue;
        if (!has_heading)
            printf("\n### Memory and growth\n\n"
                   "| row | work | ms | operands and result, MiB | text, MiB | peak, MiB | target |\n"
                   "|---|---|--:|--:|--:|--:|---|\n");
        has_heading = true;
        struct usage usages[SIZE_COUNT];
        measure(bench, row, usages);
        struct usage one = usages[0], many = usages[1];
        print_usage(row->name, row->description, &one);
        print_usage("", text("a batch of %d", GROWTH), &many);
        double time_growth = many.time_ms / one.time_ms;
        double peak_growth = many.peak_mib / one.peak_mib;
        printf("| | growth | × %.1f | × %d | | × %.1f | %s |\n", time_growth, GROWTH, peak_growth,
               cell_target(fmax(time_growth, peak_growth), GROWTH * growth_slack, true));
    }
}
