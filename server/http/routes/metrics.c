/* Serves the request counters and the engine's in Prometheus's text format. */
#include <stdio.h>

#include "base/arith.h"
#include "base/clock.h"
#include "http/net/respond.h"
#include "http/routes/handlers.h"

enum { LINE_MAX_BYTES = 512, LABELS_MAX_BYTES = 160 };

/* Appends text to the JSON writer's growing buffer, with no comma before it. */
__attribute__((format(printf, 2, 3))) static void print(struct writer *writer, const char *format, ...)
{
    writer->needs_comma = false;
    char *at = write_value_start(writer, NULL, LINE_MAX_BYTES);
    if (!at)
        return;
    va_list args;
    va_start(args, format);
    int length = vsnprintf(at, LINE_MAX_BYTES, format, args);
    va_end(args);
    write_value_end(writer, at + min_i64(length, LINE_MAX_BYTES - 1));
}

static void print_family(struct writer *writer, const char *name, const char *type, const char *help)
{
    print(writer, "# HELP matmuld_%s %s.\n# TYPE matmuld_%s %s\n", name, help, name, type);
}

static void print_histogram(struct writer *writer, const char *name, const char *labels,
                            const struct histogram *histogram)
{
    unsigned long long count = 0;
    for (int i = 0; i < HISTOGRAM_BOUND_COUNT; i++) {
        count += histogram->counts[i];
        print(writer, "matmuld_%s_bucket{%s,le=\"%g\"} %llu\n", name, labels, histogram_bounds_ms[i] / 1e3, count);
    }
    count += histogram->counts[HISTOGRAM_BOUND_COUNT];
    print(writer, "matmuld_%s_bucket{%s,le=\"+Inf\"} %llu\n", name, labels, count);
    print(writer, "matmuld_%s_sum{%s} %.9f\n", name, labels, (double)histogram->sum_ns / 1e9);
    print(writer, "matmuld_%s_count{%s} %llu\n", name, labels, count);
}

static void print_requests(struct writer *writer, const struct route *routes, const struct metrics *metrics)
{
    bool is_used[METRICS_MAX_ROUTES] = {0};
    char labels[METRICS_MAX_ROUTES][LABELS_MAX_BYTES];
    print_family(writer, "http_requests_total", "counter", "Requests, by route and status");
    for (int i = 0; routes[i].path; i++) {
        snprintf(labels[i], LABELS_MAX_BYTES, "method=\"%s\",route=\"%s\"", routes[i].method, routes[i].path);
        for (int status = 0; status < METRICS_STATUS_END; status++) {
            unsigned long long count = metrics->requests[i][status];
            if (count > 0)
                print(writer, "matmuld_http_requests_total{%s,status=\"%d\"} %llu\n", labels[i], status, count);
            is_used[i] |= count > 0;
        }
    }
    print_family(writer, "http_request_duration_seconds", "histogram", "From a request's headers to its reply's end");
    for (int i = 0; i < METRICS_MAX_ROUTES; i++) {
        if (is_used[i])
            print_histogram(writer, "http_request_duration_seconds", labels[i], &metrics->durations[i]);
    }
}

static void print_phases(struct writer *writer, const struct histogram *phases)
{
    print_family(writer, "job_phase_seconds", "histogram", "The time that finished jobs spent in each phase");
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        char labels[LABELS_MAX_BYTES];
        snprintf(labels, sizeof labels, "phase=\"%s\"", phase_name(phase));
        print_histogram(writer, "job_phase_seconds", labels, &phases[phase]);
    }
}

struct metric_sample {
    const char *name, *type, *help;
    double value;
};

static void print_totals(struct writer *writer, const struct service *service)
{
    const struct engine *engine = service->engine;
    const struct metrics *metrics = &service->metrics;
    const struct metric_sample samples[] = {
        {"uptime_seconds", "gauge", "Time since the start", (clock_now_ms() - service->started_ms) / 1e3},
        {"ready", "gauge", "1 while /readyz answers 200", engine_is_ready(engine) && !service->draining},
        {"http_connections", "gauge", "Open connections within max_connections", service->connections},
        {"http_received_bytes_total", "counter", "Bytes of request bodies", metrics->received_bytes},
        {"http_sent_bytes_total", "counter", "Bytes of reply bodies", metrics->sent_bytes},
        {"http_slow_peers_total", "counter", "Connections closed for being too slow", metrics->slow_peers},
        {"jobs_queued", "gauge", "Jobs that wait for a device", engine->queued},
        {"jobs_running", "gauge", "Jobs on a device", engine->running},
        {"jobs_done_total", "counter", "Jobs that gave a result", engine->jobs_done},
        {"jobs_failed_total", "counter", "Jobs that gave none", engine->jobs_failed},
        {"jobs_shared_total", "counter", "Jobs that shared a launch with others", engine->jobs_batched},
        {"memory_bytes", "gauge", "Host memory that requests and results hold", memory_used_bytes(engine->memory)},
        {"memory_limit_bytes", "gauge", "The memory setting", engine->settings.memory_bytes},
        {"memory_pooled_bytes", "gauge", "Idle host memory that is kept for reuse", memory_idle_bytes(engine->memory)},
        {"regions", "gauge", "Regions that are shared with callers",
         engine->regions ? regions_count(engine->regions) : 0},
        {"kept_result_bytes", "gauge", "Results that are kept for async jobs", engine->kept_result_bytes},
        {"store_bytes", "gauge", "Stored matrices", store_used_bytes(engine->store)},
        {"store_limit_bytes", "gauge", "The store_memory setting", engine->settings.store_memory_bytes},
    };
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        print_family(writer, samples[i].name, samples[i].type, samples[i].help);
        print(writer, "matmuld_%s %.15g\n", samples[i].name, samples[i].value);
    }
}

/* Returns a sample whose name is NULL when `index` is past the last. */
static struct metric_sample device_sample(const struct device *device, int index)
{
    const struct device_counters *counters = device_counters(device);
    const struct metric_sample samples[] = {
        {"device_ready", "gauge", "1 while the device serves", device_state(device) == DEVICE_READY},
        {"device_jobs_queued", "gauge", "Jobs that wait for the device", counters->queued},
        {"device_jobs_running", "gauge", "Jobs on the device", counters->running},
        {"device_jobs_done_total", "counter", "Jobs that the device finished", counters->jobs_done},
        {"device_flops_total", "counter", "Arithmetic operations of those jobs", counters->flops_done},
        {"device_faults_total", "counter", "Failures of the device", counters->faults},
        {"device_memory_bytes", "gauge", "Buffers on the device", counters->memory_bytes},
        {"device_programs_compiled_total", "counter", "Programs built from source", counters->programs_compiled},
        {"device_programs_loaded_total", "counter", "Programs found in the cache on disk", counters->programs_loaded},
        {"device_program_hits_total", "counter", "Programs found in memory", counters->program_hits},
        {"device_resident_hits_total", "counter", "Stored operands found on the device", counters->resident_hits},
        {"device_resident_misses_total", "counter", "Stored operands sent to the device", counters->resident_misses},
        {0},
    };
    return samples[index];
}

static void print_devices(struct writer *writer, struct engine *engine)
{
    for (int index = 0; device_sample(engine->devices[0], index).name; index++) {
        for (int i = 0; i < engine->device_count; i++) {
            struct metric_sample sample = device_sample(engine->devices[i], index);
            if (i == 0)
                print_family(writer, sample.name, sample.type, sample.help);
            print(writer, "matmuld_%s{device=\"%d\"} %.15g\n", sample.name, device_id(engine->devices[i]),
                  sample.value);
        }
    }
}

/* Its name is NULL past the last. */
static struct metric_sample caller_sample(const struct caller *caller, int index)
{
    const struct metric_sample samples[] = {
        {"caller_requests_total", "counter", "Requests of the caller", caller->requests},
        {"caller_refusals_total", "counter", "Those that got 429 or 507", caller->refusals},
        {"caller_device_seconds_total", "counter", "Its share of the devices' time", (double)caller->device_ns / 1e9},
        {"caller_store_bytes", "gauge", "Its stored matrices", caller->store_bytes},
        {"caller_memory_bytes", "gauge", "Host memory that its requests and results hold", caller->memory_bytes},
        {"caller_jobs_queued", "gauge", "Its jobs that wait for a device", caller->queued},
        {0},
    };
    return samples[index];
}

struct caller_family {
    struct writer *writer;
    int index;
};

static void print_caller(void *context, struct caller *caller)
{
    const struct caller_family *family = context;
    struct metric_sample sample = caller_sample(caller, family->index);
    print(family->writer, "matmuld_%s{caller=\"%s\"} %.15g\n", sample.name, caller->name, sample.value);
}

static void print_callers(struct writer *writer, const struct account *account)
{
    struct caller *own = account->identity.caller;
    for (struct caller_family family = {writer, 0}; caller_sample(own, family.index).name; family.index++) {
        struct metric_sample sample = caller_sample(own, family.index);
        print_family(writer, sample.name, sample.type, sample.help);
        if (own->is_operator || account->identity.sees_all_metrics)
            callers_each(account->engine->callers, print_caller, &family);
        else
            print_caller(&family, own);
    }
}

bool route_metrics(struct exchange *exchange)
{
    struct service *service = exchange->service;
    struct writer writer = {.allocator = &heap_allocator, .content_type = "text/plain; version=0.0.4; charset=utf-8"};
    print_totals(&writer, service);
    print_devices(&writer, service->engine);
    print_callers(&writer, &exchange->account);
    print_phases(&writer, service->engine->phases);
    print_requests(&writer, service->routes, &service->metrics);
    print_family(&writer, "build_info", "gauge", "Always 1, with the version");
    print(&writer, "matmuld_build_info{version=\"" MATMULD_VERSION "\"} 1"); /* the writer ends the last line */
    return respond_written(exchange, MHD_HTTP_OK, &writer);
}
