#include "api/async.h"

struct bytes endless_body(const struct daemon *daemon)
{
    int k = daemon_device(daemon).is_slow ? 500000 : 5000000;
    return json("{'a': {'data': [1], 'shape': [1024, %d], 'strides': [0, 0]},"
                " 'b': {'data': [1], 'shape': [%d, 1024], 'strides': [0, 0]},"
                " 'dtype': 'f32', 'kernel': 'naive', 'format': 'none'}",
                k, k);
}

const char *submit_job(const struct daemon *daemon, const char *path, struct bytes body)
{
    return reply_header(expect_status(http_post(daemon, path, body), 202), "Location");
}

const char *start_endless_job(const struct daemon *daemon, const char *query)
{
    const char *job = submit_job(daemon, text("/v1/matmul?async=true%s", query), endless_body(daemon));
    WAIT_UNTIL(strcmp(state_of_job(daemon, job), "queued") != 0);
    assert_string_equal(state_of_job(daemon, job), "running");
    return job;
}

const char *state_of_job(const struct daemon *daemon, const char *job)
{
    return reply_string(expect_status(http_get(daemon, job), 200), "state");
}

static bool has_finished(struct reply reply)
{
    const char *state = reply_string(expect_status(reply, 200), "state");
    return strcmp(state, "queued") != 0 && strcmp(state, "running") != 0;
}

struct reply await_job(const struct daemon *daemon, const char *job)
{
    struct reply reply;
    WAIT_UNTIL(has_finished(reply = http_get(daemon, text("%s?wait_ms=1e+4", job))));
    return reply;
}

void await_idle(const struct daemon *daemon)
{
    WAIT_UNTIL(daemon_status(daemon, "queued") + daemon_status(daemon, "running") == 0);
}
