#include "http/routes/table.h"

#include "base/arith.h"
#include "http/net/metrics.h"
#include "http/routes/handlers.h"
#include "ops/table.h"

#define ANY_QUERY .takes_any_query = true
#define BODY(decoder_goal) .takes_body = true, .goal = (decoder_goal), ANY_QUERY
#define OPERATION_ROUTE(name) {"POST", "/v1/" #name, route_compute, BODY(DECODE_STEP), .operation = &name##_operation},
#define PLAIN .takes_body = false
#define PUBLIC .is_public = true
#define CONDITIONAL .is_conditional = true
#define HEALTH .is_public = true, .is_health_check = true
#define MODEL INFERENCE_MODEL_PATH
#define MODEL_VERSION INFERENCE_VERSION_PATH

const struct route route_table[] = {
    [ROUTE_UNMATCHED] = {"other", "other", NULL, PLAIN},
    [ROUTE_PREFLIGHT] = {"OPTIONS", "*", route_preflight, PUBLIC, ANY_QUERY},
    FOR_EACH_OPERATION(OPERATION_ROUTE) /* /v1/matmul and the like */
    {"POST", "/v1/regions", route_add_region, BODY(DECODE_REGION)},
    {"POST", "/v1/steps", route_compute, BODY(DECODE_STEPS)},
    {"GET", "/v1/matrices", route_list_matrices, PLAIN},
    {"GET", "/v1/matrices/{name}", route_get_matrix, CONDITIONAL, ANY_QUERY, .goal = DECODE_DOWNLOAD},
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
    {0},
};

_Static_assert(COUNT_OF(route_table) <= METRICS_MAX_ROUTES, "each route has its counters");
