/* Async jobs: their state, long-polls, results and cancellation. */
#include <math.h>

#include "http/routes/handlers.h"
#include "http/routes/replies.h"
#include "wire/request/options.h"

struct wait_reader {
    double wait_ms; /* NAN until given */
    struct error *err;
    bool valid;
};

static bool read_wait(struct wait_reader *reader, const char *value)
{
    struct scalar number;
    if (!options_read_real(text_of(value), &number) || !(number.re >= 0))
        return error_set(reader->err, ERROR_BAD_REQUEST, "wait_ms is '%s'; it must be a number from 0 up", value);
    if (!isnan(reader->wait_ms) && reader->wait_ms != number.re)
        return error_set(reader->err, ERROR_BAD_REQUEST, "wait_ms is given twice, with different values");
    reader->wait_ms = number.re;
    return true;
}

static enum MHD_Result take_parameter(void *context, enum MHD_ValueKind kind, const char *key, const char *value)
{
    (void)kind;
    struct wait_reader *reader = context;
    if (*key)
        reader->valid = read_wait(reader, value ? value : "");
    return reader->valid ? MHD_YES : MHD_NO;
}

/* A job ends by its timeout at the latest, so that bounds the wait. */
static void find_and_await(struct exchange *exchange, exchange_step *next)
{
    struct wait_reader reader = {NAN, &exchange->error, true};
    MHD_get_connection_values(exchange->library, MHD_GET_ARGUMENT_KIND, take_parameter, &reader);
    if (reader.valid && (exchange->job = engine_find_job(exchange->service->engine, exchange->argument, reader.err)))
        exchange_await_job(exchange, fmax(reader.wait_ms, 0), next);
    else
        respond_error(exchange);
}

static void reply_with_state(struct exchange *exchange)
{
    respond_with_job(exchange, MHD_HTTP_OK);
}

void route_get_job(struct exchange *exchange)
{
    find_and_await(exchange, reply_with_state);
}

static void reply_if_finished(struct exchange *exchange)
{
    enum job_state state = job_state(exchange->job);
    if (state == JOB_DONE || state == JOB_FAILED) {
        reply_with_result(exchange);
        return;
    }
    error_format(&exchange->error, ERROR_NOT_FINISHED, "job %s is %s, and has no result", job_id(exchange->job),
                 job_state_name(state));
    respond_error(exchange);
}

void route_get_job_result(struct exchange *exchange)
{
    find_and_await(exchange, reply_if_finished);
}

static void confirm_deletion(struct exchange *exchange)
{
    respond(exchange, MHD_HTTP_NO_CONTENT);
}

/* A job that is writing to `out` takes a moment to stop, and its caller may reuse that memory after this reply. */
void route_delete_job(struct exchange *exchange)
{
    struct engine *engine = exchange->service->engine;
    if ((exchange->job = engine_find_job(engine, exchange->argument, &exchange->error)) &&
        engine_delete_job(engine, exchange->argument, &exchange->error))
        exchange_await_job(exchange, INFINITY, confirm_deletion);
    else
        respond_error(exchange);
}
