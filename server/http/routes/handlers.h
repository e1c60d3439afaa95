/* The handler of each route. It runs on the network thread, once the whole body has arrived. */
#pragma once

#include "http/net/router.h"

exchange_step route_compute, route_get_job, route_get_job_result, route_delete_job;
exchange_step route_put_matrix, route_append_rows, route_get_matrix, route_delete_matrix, route_list_matrices;
exchange_step route_add_region;
exchange_step route_devices, route_status, route_metrics, route_health, route_ready, route_page, route_openapi;
exchange_step route_preflight, route_inference_live, route_inference_ready, route_inference_model_ready,
    route_inference_server, route_inference_model;
