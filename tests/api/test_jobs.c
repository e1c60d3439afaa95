/* Async jobs, and how jobs end early: cancellation, timeouts and callers that leave. */
#include <unistd.h>

#include "api/async.h"

static struct daemon *start(void)
{
    return DAEMON(.flags = LIST(ENDLESS_FLAGS));
}

static struct reply result_of(const struct daemon *daemon, const char *job)
{
    return http_get(daemon, text("%s/result", job));
}

static struct product small_product(void)
{
    uint64_t seed = 1;
    return product_random(F32, 3, 5, 7, &seed);
}

TEST(submit_poll_fetch_delete)
{
    struct daemon *daemon = shared_daemon();
    struct reply accepted =
        expect_status(http_post(daemon, "/v1/matmul?async=true", product_body(small_product())), 202);
    const char *id = reply_string(accepted, "id"), *job = text("/v1/jobs/%s", id);
    assert_int_equal(strspn(id, "0123456789abcdef"), 32);
    assert_string_equal(reply_header(accepted, "Location"), job);
    expect_text("queued running done", reply_string(accepted, "state"));

    struct reply done = expect_field(await_job(daemon, job), "state", "'done'");
    expect_field(expect_field(done, "shape", "[3,5]"), "dtype", "'f32'");
    assert_null(reply_field(done, "data"));
    for (int fetch = 0; fetch < 2; fetch++) {
        struct reply result = expect_product(result_of(daemon, job), small_product());
        assert_string_equal(reply_header(result, "Content-Type"), "application/x-npy");
    }
    expect_status(http_delete(daemon, job), 204);
    expect_error(http_get(daemon, job), 404, "not_found", "");
    expect_error(result_of(daemon, job), 404, "not_found", "");
    expect_error(http_delete(daemon, job), 404, "not_found", "");
}

TEST(a_json_result_can_be_fetched_twice)
{
    struct daemon *daemon = shared_daemon();
    const char *job = submit_job(daemon, "/v1/add?top_k=1", json("{'a': [1,5,2], 'b': 1, 'async': true}"));
    await_job(daemon, job);
    for (int fetch = 0; fetch < 2; fetch++)
        expect_field(expect_field(result_of(daemon, job), "data", "[6]"), "indices", "[1]");
}

TEST(a_bad_request_is_refused_before_it_becomes_a_job)
{
    expect_error(http_post(shared_daemon(), "/v1/matmul?async=true", json("{'a': [1,2], 'b': [1]}")), 400,
                 "shape_mismatch", "");
}

TEST(an_async_job_stores_its_result)
{
    struct daemon *daemon = shared_daemon();
    const char *job = submit_job(daemon, "/v1/matmul?async=true&store=later", product_body(small_product()));
    expect_field(await_job(daemon, job), "name", "'later'");
    expect_product(http_get(daemon, "/v1/matrices/later"), small_product());
}

TEST(a_running_job_has_no_result_and_can_be_cancelled)
{
    struct daemon *daemon = start();
    const char *job = start_endless_job(daemon, "&store=never");
    assert_int_equal(daemon_status(daemon, "running"), 1);
    expect_error(result_of(daemon, job), 409, "not_finished", "");
    double began_ms = now_ms();
    expect_field(http_get(daemon, text("%s?wait_ms=300", job)), "state", "'running'");
    assert_true(now_ms() - began_ms >= 300);
    expect_error(http_get(daemon, text("%s?wait_ms=soon", job)), 400, "bad_request", "wait_ms");

    expect_status(http_delete(daemon, job), 204);
    assert_string_equal(state_of_job(daemon, job), "cancelled");
    expect_status(result_of(daemon, job), 409);
    await_idle(daemon);
    expect_status(http_get(daemon, "/v1/matrices/never"), 404);
    check_product(daemon, small_product(), "");
}

TEST(a_long_poll_ends_with_the_job)
{
    struct daemon *daemon = start();
    const char *job = start_endless_job(daemon, "");
    int socket = socket_open(daemon);
    socket_send(socket, bytes_of(text("GET %s?wait_ms=%d HTTP/1.1\r\nHost: localhost\r\n\r\n", job, 2 * PATIENCE_MS)));
    sleep_ms(100);
    http_delete(daemon, job);
    expect_field(socket_read_reply(socket), "state", "'cancelled'");
    close(socket);
}

TEST(a_timeout_stops_the_job_and_stores_nothing)
{
    struct daemon *daemon = start();
    expect_error(http_post(daemon, "/v1/matmul?timeout_ms=200&store=late", endless_body(daemon)), 504, "timeout",
                 "200");
    const char *job = submit_job(daemon, "/v1/matmul?timeout_ms=200&store=late&async=true", endless_body(daemon));
    struct reply failed = expect_field(await_job(daemon, job), "state", "'failed'");
    assert_string_equal(reply_string(failed, "error.code"), "timeout");
    expect_error(result_of(daemon, job), 504, "timeout", "");
    await_idle(daemon);
    expect_status(http_get(daemon, "/v1/matrices/late"), 404);
}

TEST(the_configured_timeout_is_the_default_and_the_maximum)
{
    struct daemon *daemon = DAEMON(.flags = LIST(ENDLESS_FLAGS, "--timeout-ms", "250"));
    expect_error(http_post(daemon, "/v1/matmul", endless_body(daemon)), 504, "timeout", "250");
    expect_error(http_post(daemon, "/v1/matmul?timeout_ms=251", endless_body(daemon)), 400, "bad_request", "250");
}

TEST(a_job_whose_caller_has_gone_is_cancelled)
{
    struct daemon *daemon = start();
    struct bytes body = endless_body(daemon);
    const char *head = text("POST /v1/matmul HTTP/1.1\r\nHost: localhost\r\nContent-Length: %zu\r\n\r\n", body.size);
    int socket = socket_open(daemon);
    socket_send(socket, JOIN(bytes_of(head), body));
    WAIT_UNTIL(daemon_status(daemon, "running") == 1);
    close(socket);
    await_idle(daemon);
    assert_int_equal(daemon_status(daemon, "jobs_done"), 0);
}

TEST(short_jobs_overtake_a_long_one)
{
    struct daemon *daemon = start();
    const char *job = start_endless_job(daemon, "");
    for (int i = 0; i < 5; i++)
        check_product(daemon, small_product(), "");
    assert_string_equal(state_of_job(daemon, job), "running");
    http_delete(daemon, job);
}

TEST(a_sliced_job_is_right_though_others_run_between_its_slices)
{
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 2;
    int64_t size = daemon_device(daemon).is_slow ? 700 : 6000;
    struct product product = product_random(F32, size + 1, size - 1, size + 30, &seed);
    product.c = tensor_random(F32, SHAPE(size - 1), &seed);
    product.sample_count = 5000;
    const char *job = submit_job(daemon, "/v1/matmul?async=true&kernel=naive", product_body(product));
    WAIT_UNTIL(check_product(daemon, small_product(), "").status &&
               !strstr("queued running", state_of_job(daemon, job)));
    expect_product(result_of(daemon, job), product);
}

TEST(results_expire)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--job-ttl-s", "1"));
    double began_ms = now_ms();
    const char *job = submit_job(daemon, "/v1/matmul?async=true", product_body(small_product()));
    WAIT_UNTIL(http_get(daemon, job).status == 404);
    assert_true(now_ms() - began_ms >= 1000);
    assert_int_equal(daemon_status(daemon, "jobs_done"), 1);
}

int main(void)
{
    return RUN_TESTS(
        cmocka_unit_test(submit_poll_fetch_delete), cmocka_unit_test(a_json_result_can_be_fetched_twice),
        cmocka_unit_test(a_bad_request_is_refused_before_it_becomes_a_job),
        cmocka_unit_test(an_async_job_stores_its_result),
        cmocka_unit_test(a_running_job_has_no_result_and_can_be_cancelled),
        cmocka_unit_test(a_long_poll_ends_with_the_job), cmocka_unit_test(a_timeout_stops_the_job_and_stores_nothing),
        cmocka_unit_test(the_configured_timeout_is_the_default_and_the_maximum),
        cmocka_unit_test(a_job_whose_caller_has_gone_is_cancelled), cmocka_unit_test(short_jobs_overtake_a_long_one),
        cmocka_unit_test(a_sliced_job_is_right_though_others_run_between_its_slices), cmocka_unit_test(results_expire));
}
