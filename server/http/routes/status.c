/* The routes that describe the daemon itself: its health, devices, status, web page and API, and CORS preflights. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/embedded.h"
#include "http/net/respond.h"
#include "http/routes/handlers.h"
#include "wire/request/openapi.h"

#define PAGE_POLICY                                                                                                    \
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; "   \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

static bool respond_static(struct exchange *exchange, const char *content_type, const char *text, size_t size_bytes)
{
    exchange->body = (struct reply_body){content_type, 1, {{NULL, text, size_bytes}}};
    return respond(exchange, MHD_HTTP_OK);
}

bool route_fixed(struct exchange *exchange)
{
    const char *text = exchange->route->fixed_json;
    return respond_static(exchange, "application/json", text, strlen(text));
}

bool route_fixed_if_ready(struct exchange *exchange)
{
    if (exchange->service->draining)
        return error_set(&exchange->error, ERROR_UNAVAILABLE, "the daemon is shutting down");
    if (!engine_is_ready(exchange->service->engine))
        return error_set(&exchange->error, ERROR_UNAVAILABLE, "no device has passed its self-test");
    return route_fixed(exchange);
}

bool route_page(struct exchange *exchange)
{
    const struct embedded_file *file = embedded_find("server/http/assets/index.html");
    return respond_static(exchange, "text/html; charset=utf-8", file->text, file->size_bytes) &&
           respond_header(exchange, "Content-Security-Policy", PAGE_POLICY);
}

bool route_openapi(struct exchange *exchange)
{
    struct openapi_route routes[METRICS_MAX_ROUTES];
    int count = 0;
    for (const struct route *route = exchange->service->routes + ROUTE_FIRST_WITH_PATH; route->method; route++)
        routes[count++] = (struct openapi_route){route->method,          route->path, route->is_public,
                                                 route->takes_any_query, route->goal, route->operation};
    struct writer writer = {.allocator = &heap_allocator};
    openapi_write(&writer, embedded_find("server/http/assets/openapi.json")->text, routes, count);
    return respond_written(exchange, MHD_HTTP_OK, &writer);
}

bool route_preflight(struct exchange *exchange)
{
    char methods[ROUTE_METHODS_TEXT_BYTES];
    route_list_methods(exchange->service->routes, exchange->path, methods);
    if (!respond(exchange, MHD_HTTP_NO_CONTENT) || !respond_header(exchange, MHD_HTTP_HEADER_ALLOW, methods))
        return false;
    /* Authorization is named because the wildcard does not cover it. */
    return !exchange->shared_origin[0] ||
           (respond_header(exchange, "Access-Control-Allow-Methods", methods) &&
            respond_header(exchange, "Access-Control-Allow-Headers", "Authorization, Content-Type, *") &&
            respond_header(exchange, "Access-Control-Max-Age", "600"));
}

static void write_abilities(struct writer *writer, const struct device *device)
{
    write_array_start(writer, "dtypes");
    for (enum dtype dtype = DTYPE_F16; dtype < DTYPE_COMPUTABLE_END; dtype++) {
        if (target_serves(device_target(device), FAMILY_AUTO, dtype))
            write_string(writer, NULL, dtype_name(dtype));
    }
    write_end(writer);
    write_array_start(writer, "kernels");
    for (enum family family = FAMILY_NAIVE; family < FAMILY_END; family++) {
        bool serves = false;
        for (enum dtype dtype = DTYPE_F16; dtype < DTYPE_COMPUTABLE_END; dtype++)
            serves |= target_serves(device_target(device), family, dtype);
        if (serves)
            write_string(writer, NULL, family_name(family));
    }
    write_end(writer);
    write_boolean(writer, "device_enqueue", device_caps(device)->has_device_queue);
}

static void write_device(struct writer *writer, const struct device *device)
{
    static const char *const state_names[] = {
        [DEVICE_STARTING] = "starting", [DEVICE_READY] = "ready", [DEVICE_FAILED] = "failed"};
    const struct device_caps *caps = device_caps(device);
    write_object_start(writer, NULL);
    write_integer(writer, "id", device_id(device));
    write_string(writer, "name", caps->name);
    write_string(writer, "type", device_type_name(caps->type));
    write_string(writer, "platform", caps->platform);
    write_string(writer, "driver", caps->driver);
    write_string(writer, "state", state_names[device_state(device)]);
    write_abilities(writer, device);
    write_object_start(writer, "rates");
    write_number(writer, "f32_flops_per_s", 2 * caps_rate_per_s(caps, RATE_F32));
    write_number(writer, "f64_flops_per_s", caps->has_f64 ? 2 * caps_rate_per_s(caps, RATE_F64) : 0);
    write_number(writer, "bus_bytes_per_s", caps_rate_per_s(caps, RATE_BUS));
    write_end(writer);
    write_object_start(writer, "limits");
    write_integer(writer, "max_work_group_size", caps->max_work_group_size);
    write_integer(writer, "local_mem_bytes", caps->local_mem_bytes);
    write_integer(writer, "max_alloc_bytes", caps->max_alloc_bytes);
    write_integer(writer, "global_mem_bytes", caps->global_mem_bytes);
    write_end(writer);
    write_end(writer);
}

bool route_devices(struct exchange *exchange)
{
    struct engine *engine = exchange->service->engine;
    struct writer writer = writer_of_object(&heap_allocator, NULL);
    write_array_start(&writer, "devices");
    for (int i = 0; i < engine->device_count; i++)
        write_device(&writer, engine->devices[i]);
    return respond_written(exchange, MHD_HTTP_OK, &writer);
}

/* Each limit appears under the name of its setting. */
static void write_limits(struct writer *writer, const struct service *service)
{
    const struct engine_settings *limits = &service->engine->settings;
    write_object_start(writer, "limits");
    write_integer(writer, "max_body", service->settings.max_body_bytes);
    write_integer(writer, "max_result", limits->max_result_bytes);
    if (limits->max_flops > 0)
        write_number(writer, "max_flops", limits->max_flops);
    write_integer(writer, "memory", limits->memory_bytes);
    write_integer(writer, "store_memory", limits->store_memory_bytes);
    write_integer(writer, "job_memory", limits->job_memory_bytes);
    write_integer(writer, "queue_depth", limits->queue_depth);
    write_integer(writer, "timeout_ms", llround(limits->timeout_ms));
    write_number(writer, "job_ttl_s", limits->job_ttl_s);
    write_integer(writer, "max_connections", service->settings.max_connections);
    write_end(writer);
}

/* Leaves the object open. */
static void describe_caller(struct writer *writer, const char *key, const struct caller *caller)
{
    write_object_start(writer, key);
    write_string(writer, "name", caller->name);
    write_number(writer, "weight", caller->weight);
    write_object_start(writer, "limits");
    if (caller->store_quota_bytes < INT64_MAX)
        write_integer(writer, "store", caller->store_quota_bytes);
    if (caller->memory_quota_bytes < INT64_MAX)
        write_integer(writer, "memory", caller->memory_quota_bytes);
    write_end(writer);
    write_integer(writer, "store_bytes", caller->store_bytes);
    write_integer(writer, "memory_bytes", caller->memory_bytes);
    write_integer(writer, "queued", caller->queued);
    write_integer(writer, "running", caller->running);
    write_integer(writer, "connections", caller->connections);
    write_integer(writer, "requests", caller->requests);
    write_integer(writer, "refusals", caller->refusals);
    write_number(writer, "device_s", (double)caller->device_ns / 1e9);
}

static void list_caller(void *writer, struct caller *caller)
{
    describe_caller(writer, NULL, caller);
    write_end(writer);
}

static void write_callers(struct writer *writer, const struct account *account)
{
    describe_caller(writer, "caller", account->identity.caller);
    write_boolean(writer, "shared", account->identity.shares);
    write_boolean(writer, "read_only", account->identity.is_read_only);
    write_end(writer);
    if (!account->identity.caller->is_operator)
        return;
    write_array_start(writer, "callers");
    callers_each(account->engine->callers, list_caller, writer);
    write_end(writer);
}

bool route_status(struct exchange *exchange)
{
    struct service *service = exchange->service;
    const struct engine *engine = service->engine;
    int64_t programs_compiled = 0, programs_loaded = 0;
    for (int i = 0; i < engine->device_count; i++) {
        programs_compiled += device_counters(engine->devices[i])->programs_compiled;
        programs_loaded += device_counters(engine->devices[i])->programs_loaded;
    }
    struct writer writer = writer_of_object(&heap_allocator, NULL);
    write_string(&writer, "version", MATMULD_VERSION);
    write_number(&writer, "uptime_s", round(clock_now_ms() - service->started_ms) / 1e3);
    write_limits(&writer, service);
    write_integer(&writer, "queued", engine->queued);
    write_integer(&writer, "running", engine->running);
    write_integer(&writer, "jobs_done", engine->jobs_done);
    write_integer(&writer, "jobs_failed", engine->jobs_failed);
    write_integer(&writer, "memory_bytes", memory_used_bytes(engine->memory));
    write_integer(&writer, "store_bytes", store_used_bytes(engine->store));
    write_integer(&writer, "connections", service->connections);
    write_integer(&writer, "programs_compiled", programs_compiled);
    write_integer(&writer, "programs_loaded", programs_loaded);
    write_callers(&writer, &exchange->account);
    return respond_written(exchange, MHD_HTTP_OK, &writer);
}
