/* Async jobs: their state, long-polls, results and cancellation. */
#include <math.h>

#include "http/routes/handlers.h"
#include "http/routes/replies.h"

/* A job ends by its timeout at the latest, so wait_ms needs no limit of its own. */
static bool find_and_await(struct exchange *exchange, exchange_step *next)
{
    exchange->job = engine_find_job(exchange->service->engine, exchange->argument, &exchange->error);
    return exchange->job && exchange_await_job(exchange, fmax(exchange->wait_ms, 0), next);
}

static bool reply_with_state(struct exchange *exchange)
{
    return respond_with_job(exchange, MHD_HTTP_OK);
}

bool route_get_job(struct exchange *exchange)
{
    return find_and_await(exchange, reply_with_state);
}

static bool reply_if_finished(struct exchange *exchange)
{
    enum job_state state = job_state(exchange->job);
    if (state != JOB_DONE && state != JOB_FAILED)
        return error_set(&exchange->error, ERROR_NOT_FINISHED, "job %s is %s, and has no result", job_id(exchange->job),
                         job_state_name(state));
    return reply_with_result(exchange);
}

bool route_get_job_result(struct exchange *exchange)
{
    return find_and_await(exchange, reply_if_finished);
}

static bool confirm_deletion(struct exchange *exchange)
{
    return respond(exchange, MHD_HTTP_NO_CONTENT);
}

/* The reply waits for the job to stop. One that is writing to `out` takes a moment to do so, and its caller may reuse
   that memory as soon as it has the reply. */
bool route_delete_job(struct exchange *exchange)
{
    struct engine *engine = exchange->service->engine;
    return (exchange->job = engine_find_job(engine, exchange->argument, &exchange->error)) &&
           engine_delete_job(engine, exchange->argument, &exchange->error) &&
           exchange_await_job(exchange, INFINITY, confirm_deletion);
}
