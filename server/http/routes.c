#include "http/routes.h"

#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "ops/table.h"
#include "wire/text.h"

#define ANY_QUERY .takes_any_query = true
#define BODY(decoder_goal) .takes_body = true, .goal = (decoder_goal), ANY_QUERY
#define OPERATION_ROUTE(name) {"POST", "/v1/" #name, route_compute, BODY(DECODE_STEP), .operation = &name##_operation},
#define PLAIN .takes_body = false
#define PUBLIC .is_public = true
#define CONDITIONAL .is_conditional = true
#define HEALTH .is_public = true, .is_health_check = true
#define MODEL "/v2/models/" INFERENCE_MODEL_NAME
#define MODEL_VERSION MODEL "/versions/" INFERENCE_MODEL_VERSION

enum { UNMATCHED, PREFLIGHT, FIRST_WITH_PATH };

static const struct route routes[] = {
    [UNMATCHED] = {"other", "other", NULL, PLAIN},
    [PREFLIGHT] = {"OPTIONS", "*", route_preflight, PUBLIC, ANY_QUERY},
    FOR_EACH_OPERATION(OPERATION_ROUTE) /* /v1/matmul and the like */
    {"POST", "/v1/regions", route_add_region, BODY(DECODE_REGION)},
    {"POST", "/v1/steps", route_compute, BODY(DECODE_STEPS)},
    {"GET", "/v1/matrices", route_list_matrices, PLAIN},
    {"GET", "/v1/matrices/{name}", route_get_matrix, CONDITIONAL, ANY_QUERY},
    {"PUT", "/v1/matrices/{name}", route_put_matrix, BODY(DECODE_MATRIX), CONDITIONAL},
    {"DELETE", "/v1/matrices/{name}", route_delete_matrix, CONDITIONAL},
    {"POST", "/v1/matrices/{name}/rows", route_append_rows, BODY(DECODE_MATRIX), CONDITIONAL},
    {"GET", "/v1/jobs/{id}", route_get_job, .option = "wait_ms"},
    {"DELETE", "/v1/jobs/{id}", route_delete_job, PLAIN},
    {"GET", "/v1/jobs/{id}/result", route_get_job_result, .option = "wait_ms"},
    {"GET", "/v1/devices", route_devices, PLAIN},
    {"GET", "/v1/status", route_status, PLAIN},
    {"GET", "/healthz", route_health, HEALTH},
    {"GET", "/readyz", route_ready, HEALTH},
    {"GET", "/metrics", route_metrics, PLAIN},
    {"GET", "/openapi.json", route_openapi, PLAIN},
    {"GET", "/", route_page, PUBLIC},
    {"GET", "/v2", route_inference_server, PLAIN},
    {"GET", "/v2/health/live", route_inference_live, HEALTH},
    {"GET", "/v2/health/ready", route_inference_ready, HEALTH},
    {"GET", MODEL, route_inference_model, PLAIN},
    {"GET", MODEL "/ready", route_inference_model_ready, PLAIN},
    {"POST", MODEL "/infer", route_compute, BODY(DECODE_INFERENCE), .operation = &matmul_operation},
    {"GET", MODEL_VERSION, route_inference_model, PLAIN},
    {"GET", MODEL_VERSION "/ready", route_inference_model_ready, PLAIN},
    {"POST", MODEL_VERSION "/infer", route_compute, BODY(DECODE_INFERENCE), .operation = &matmul_operation},
};

_Static_assert(COUNT_OF(routes) <= METRICS_MAX_ROUTES, "each route has its counters");

/* `argument` may be NULL. A final '/' on the path makes no difference. */
static bool matches(const char *pattern, const char *path, char *argument)
{
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        size_t length = strcspn(path, "/");
        if (length == 0)
            return false;
        if (argument)
            snprintf(argument, MATRIX_NAME_MAX + 2, "%.*s", (int)length, path);
        path += length;
        pattern = strchr(pattern, '}') + 1;
    }
    return !*path || strcmp(path, "/") == 0;
}

const struct route *route_find(const char *method, const char *path, char argument[MATRIX_NAME_MAX + 2])
{
    bool is_preflight = strcmp(method, "OPTIONS") == 0;
    if (strcmp(method, "HEAD") == 0)
        method = "GET";
    for (size_t i = FIRST_WITH_PATH; i < COUNT_OF(routes); i++) {
        if ((is_preflight || strcmp(routes[i].method, method) == 0) && matches(routes[i].path, path, argument))
            return &routes[is_preflight ? PREFLIGHT : i];
    }
    return NULL;
}

bool route_list_methods(const char *path, char text[ROUTE_METHODS_TEXT_BYTES])
{
    char *end = text;
    for (size_t i = FIRST_WITH_PATH; i < COUNT_OF(routes); i++) {
        if (matches(routes[i].path, path, NULL))
            end = stpcpy(stpcpy(end, routes[i].method), strcmp(routes[i].method, "GET") == 0 ? ", HEAD, " : ", ");
    }
    stpcpy(end, "OPTIONS");
    return end != text;
}

bool route_explain_miss(const char *method, const char *path, struct error *err)
{
    char methods[ROUTE_METHODS_TEXT_BYTES];
    if (route_list_methods(path, methods))
        return error_set(err, ERROR_METHOD_NOT_ALLOWED, "%.200s takes %s, not %s", path, methods, method);
    struct text rest = text_of(path);
    if (text_take(&rest, "/v1/matrices/") && !matrix_name_check(rest.at, err))
        return false;
    if (text_take(&rest, "/v2/models/"))
        return error_set(err, ERROR_NOT_FOUND, "there is no route %.200s; the one model is " MODEL_VERSION, path);
    return error_set(err, ERROR_NOT_FOUND, "there is no route %.200s; /openapi.json lists them", path);
}

int route_index(const struct route *route)
{
    return route ? (int)(route - routes) : UNMATCHED;
}

const struct route *route_at(int index)
{
    return (size_t)index < COUNT_OF(routes) ? &routes[index] : NULL;
}
