#include "http/net/metrics.h"

void metrics_count_request(struct metrics *metrics, int route, const struct log_request *request)
{
    metrics->requests[route][request->status]++;
    histogram_observe(&metrics->durations[route], request->duration_ms);
    metrics->received_bytes += (uint64_t)request->received_bytes;
    metrics->sent_bytes += (uint64_t)request->sent_bytes;
}
