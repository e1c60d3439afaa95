/* SIGTERM: accepted work finishes, new work is refused, and the daemon exits with 0. */
#include <signal.h>
#include <string.h>

#include "api/async.h"
#include "api/peers.h"

static void begin_drain(struct daemon *daemon)
{
    kill(daemon->pid, SIGTERM);
    daemon_wait_log(daemon, "draining");
}

/* Returns once the daemon has let the request in. */
static int *begin_upload(const struct daemon *daemon, const char *path)
{
    int *peer = peer_sending(daemon, request_head("POST", path, strlen(SMALL_PRODUCT), "Expect: 100-continue\r\n"));
    expect_status(socket_read_reply(*peer), 100);
    return peer;
}

TEST(a_request_that_has_begun_is_served_and_new_work_is_not)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--drain-s", "1000"));
    int *upload = begin_upload(daemon, "/v1/matmul");
    begin_drain(daemon);
    expect_error(http_get(daemon, "/readyz"), 503, "unavailable", "shutting down");
    expect_status(http_get(daemon, "/v2/health/ready"), 503);
    expect_status(http_get(daemon, "/healthz"), 200);
    expect_header(expect_status(http_post(daemon, "/v1/matmul", bytes_of(SMALL_PRODUCT)), 503), "Connection", "close");
    expect_status(http_put(daemon, "/v1/matrices/w", bytes_of("[1]")), 503);
    socket_send(*upload, bytes_of(SMALL_PRODUCT));
    expect_field(socket_read_reply(*upload), "data", SMALL_RESULT);
    assert_int_equal(daemon_wait_exit(daemon), 0);
}

TEST(an_async_job_finishes_and_is_stored)
{
    const char *const *flags = LIST("--drain-s", "1000", "--data-dir", temp_folder());
    struct daemon *daemon = DAEMON(.flags = flags);
    int *upload = begin_upload(daemon, "/v1/matmul?async=true&store=last");
    begin_drain(daemon);
    socket_send(*upload, bytes_of(SMALL_PRODUCT));
    expect_status(socket_read_reply(*upload), 202);
    assert_int_equal(daemon_wait_exit(daemon), 0);
    expect_field(http_get(DAEMON(.flags = flags), "/v1/matrices/last?format=json"), "data", SMALL_RESULT);
}

static int *begin_endless_call(const struct daemon *daemon)
{
    struct bytes body = endless_body(daemon);
    int *peer = peer_sending(daemon, JOIN(request_head("POST", "/v1/matmul", body.size, ""), body));
    WAIT_UNTIL(daemon_status(daemon, "running") == 1);
    return peer;
}

TEST(what_outlasts_drain_s_fails_with_503)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--drain-s", "0.2", "--stall-timeout-s", "1000", ENDLESS_FLAGS));
    int *call = begin_endless_call(daemon), *stalled = begin_upload(daemon, "/v1/matmul");
    daemon_stop(daemon);
    expect_error(socket_read_reply(*call), 503, "unavailable", "");
    assert_true(peer_is_closed(stalled));
}

TEST(a_second_signal_ends_the_wait)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--drain-s", "1000", ENDLESS_FLAGS));
    int *call = begin_endless_call(daemon);
    begin_drain(daemon);
    expect_status(http_get(daemon, "/healthz"), 200);
    kill(daemon->pid, SIGINT);
    expect_status(socket_read_reply(*call), 503);
    assert_int_equal(daemon_wait_exit(daemon), 0);
}

TEST(idle_connections_and_a_start_in_progress_do_not_delay_it)
{
    struct daemon *daemon =
        daemon_spawn((struct daemon_options){.flags = LIST("--drain-s", "1000", "--header-timeout-s", "1000")});
    daemon_wait_listening(daemon);
    peer_open(daemon);
    daemon_stop(daemon);
    expect_text(daemon_log(daemon), "info stopped");
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(a_request_that_has_begun_is_served_and_new_work_is_not),
                     cmocka_unit_test(an_async_job_finishes_and_is_stored),
                     cmocka_unit_test(what_outlasts_drain_s_fails_with_503),
                     cmocka_unit_test(a_second_signal_ends_the_wait),
                     cmocka_unit_test(idle_connections_and_a_start_in_progress_do_not_delay_it));
}
