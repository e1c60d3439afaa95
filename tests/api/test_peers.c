/* Slow, silent, vanishing and too many callers; and bodies that are refused while they are being sent. */
#include <string.h>
#include <sys/socket.h>

#include "api/async.h"
#include "api/peers.h"

#define RAW_2MIB "/v1/matmul?m=1&n=1&k=262144&dtype=f32"

enum { MIB = 1 << 20 };

static struct bytes zeros(size_t size)
{
    return (struct bytes){arena_allocate(size), size};
}

static struct bytes small_request(void)
{
    return JOIN(request_head("POST", "/v1/matmul", strlen(SMALL_PRODUCT), ""), bytes_of(SMALL_PRODUCT));
}

static struct reply ask(const int *peer, struct bytes request)
{
    assert_true(socket_send(*peer, request));
    return socket_read_reply(*peer);
}

/* Sends a little, again and again, until the daemon has had enough. */
static void drip_until_closed(const int *peer, const char *drop)
{
    WAIT_UNTIL(peer_is_closed(peer) || !socket_send(*peer, bytes_of(drop)));
}

TEST(max_body_holds_from_both_sides)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--max-body", "2M"));
    expect_status(http_post(daemon, RAW_2MIB, zeros(2L * MIB)), 200);
    expect_error(http_post(daemon, RAW_2MIB, zeros(2L * MIB + 1)), 413, "too_large", "2097152");
    const char *const *chunked = LIST("Transfer-Encoding: chunked");
    expect_status(CALL(daemon, .path = RAW_2MIB, .body = zeros(2L * MIB), .headers = chunked), 200);
    expect_status(
        CALL(daemon, .path = "/v1/matmul?m=1&n=1&k=524288&dtype=f32", .body = zeros(4L * MIB), .headers = chunked),
        413);
}

TEST(an_oversized_body_is_refused_before_it_is_sent)
{
    struct daemon *daemon = shared_daemon();
    const int64_t lengths[] = {(2LL << 30) + 1, (1LL << 32) + 1, INT64_MAX};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        for (const char *const *extra = LIST("", "Expect: 100-continue\r\n"); *extra; extra++)
            expect_error(ask(peer_open(daemon), request_head("POST", "/v1/matmul", lengths[i], *extra)), 413,
                         "too_large", "max_body");
    }
}

/* As Python's clients do. The bodies are far larger than the sockets' buffers. */
TEST(a_client_that_sends_everything_first_still_gets_the_status)
{
    struct daemon *daemon =
        DAEMON(.flags = LIST("--max-body", "32M", "--queue-depth", "1", "--drain-s", "0", ENDLESS_FLAGS));
    struct bytes body = zeros(32L * MIB), head = request_head("POST", "/v1/matmul", 32L * MIB, "");
    expect_status(ask(peer_open(daemon), JOIN(request_head("POST", "/v1/matmul", 32L * MIB + 1, ""), body, zeros(1))),
                  413);
    body.data[0] = '{';
    expect_error(ask(peer_open(daemon), JOIN(head, body)), 413, "too_large", "JSON");
    start_endless_job(daemon, "");
    /* A device takes on a few jobs before any has to wait. */
    while (http_post(daemon, "/v1/matmul?async=true", endless_body(daemon)).status == 202)
        sleep_ms(300);
    expect_header(expect_status(ask(peer_open(daemon), JOIN(head, body)), 429), "Retry-After", "1");
}

TEST(a_small_refusal_keeps_the_connection)
{
    int *peer = peer_open(shared_daemon());
    expect_status(ask(peer, JOIN(request_head("POST", "/v1/matmul?alhpa=2", 1000, ""), zeros(1000))), 400);
    expect_status(ask(peer, request_head("GET", "/nowhere", 0, "")), 404);
    expect_field(ask(peer, JOIN(small_request(), small_request())), "data", SMALL_RESULT);
    expect_field(socket_read_reply(*peer), "data", SMALL_RESULT);
}

TEST(headers_have_a_deadline)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--header-timeout-s", "1", "--idle-timeout-s", "1000"));
    int *kept = peer_open(daemon);
    expect_status(ask(kept, small_request()), 200);
    int *silent = peer_open(daemon);
    drip_until_closed(peer_sending(daemon, bytes_of("GET /healthz HTTP/1.1\r\nSlow: ")), "x");
    WAIT_UNTIL(peer_is_closed(silent));
    expect_status(ask(kept, small_request()), 200);
    socket_send(*kept, bytes_of("GET /healthz HTTP/1.1\r\n"));
    WAIT_UNTIL(peer_is_closed(kept));
    assert_true(daemon_metric(daemon, "matmuld_http_slow_peers_total") == 3);
}

TEST(an_idle_connection_is_closed_but_not_a_waiting_one)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--idle-timeout-s", "0.3", "--stall-timeout-s", "1",
                                                 "--header-timeout-s", "1", ENDLESS_FLAGS));
    const char *job = start_endless_job(daemon, "");
    int *peer = peer_open(daemon);
    expect_field(ask(peer, request_head("GET", text("%s?wait_ms=1500", job), 0, "")), "state", "'running'");
    http_delete(daemon, job);
    WAIT_UNTIL(peer_is_closed(peer));
}

TEST(a_body_must_keep_to_the_minimum_rate)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--min-rate", "100K", "--stall-timeout-s", "1.5"));
    int64_t idle_bytes = daemon_status(daemon, "memory_bytes");
    struct bytes head = request_head("POST", RAW_2MIB, 2L * MIB, "");
    int *stalled = peer_sending(daemon, JOIN(head, zeros(MIB)));
    WAIT_UNTIL(daemon_status(daemon, "memory_bytes") > idle_bytes);
    drip_until_closed(peer_sending(daemon, head), "x");
    WAIT_UNTIL(peer_is_closed(stalled) && daemon_status(daemon, "memory_bytes") == idle_bytes);
    daemon_wait_log(daemon, "slower than min_rate");

    int *steady = peer_sending(daemon, head);
    for (int i = 0; i < 32; i++, sleep_ms(60))
        assert_true(socket_send(*steady, zeros(MIB / 16)));
    expect_status(socket_read_reply(*steady), 200);
}

static int *ask_for_32_mib(const struct daemon *daemon)
{
    size_t size = (2048L + 4096) * 4;
    return peer_sending(daemon,
                        JOIN(request_head("POST", "/v1/matmul?m=2048&n=4096&k=1&dtype=f32", size, ""), zeros(size)));
}

TEST(a_reply_must_be_read_at_the_minimum_rate)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--min-rate", "1", "--stall-timeout-s", "1"));
    int64_t idle_bytes = daemon_status(daemon, "memory_bytes");
    int *stalled = ask_for_32_mib(daemon);
    daemon_wait_log(daemon, "the reply was not read");
    WAIT_UNTIL(daemon_status(daemon, "memory_bytes") == idle_bytes);
    assert_int_equal(socket_read_reply(*stalled).status, 0);

    daemon = DAEMON(.flags = LIST("--min-rate", "1G", "--stall-timeout-s", "1.5"));
    int *slow = ask_for_32_mib(daemon);
    struct bytes buffer = zeros(MIB / 2);
    while (recv(*slow, buffer.data, buffer.size, MSG_WAITALL) == (ssize_t)buffer.size)
        sleep_ms(60);
    daemon_wait_log(daemon, "status=499");
    assert_int_equal(socket_read_reply(*ask_for_32_mib(daemon)).body.size, 32 * MIB);
}

TEST(vanished_callers_leave_nothing_behind)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--stall-timeout-s", "1000", "--header-timeout-s", "1000",
                                                 "--network-threads", "3", ENDLESS_FLAGS));
    struct bytes endless = endless_body(daemon);
    const char *job = start_endless_job(daemon, "");
    int64_t busy_bytes = daemon_status(daemon, "memory_bytes");
    const struct bytes requests[] = {
        bytes_of("POST /v1/mat"),
        JOIN(request_head("POST", RAW_2MIB, 2L * MIB, ""), zeros(100)),
        JOIN(request_head("POST", "/nowhere", 2L * MIB, ""), zeros(100)),
        JOIN(request_head("POST", "/v1/matmul", endless.size, ""), endless),
        request_head("GET", text("%s?wait_ms=1000000", job), 0, ""),
    };
    for (size_t i = 0; i < 4 * COUNT_OF(requests); i++) {
        int *peer = peer_sending(daemon, requests[i % COUNT_OF(requests)]);
        struct linger resets = {.l_onoff = (int)(i % 2)};
        setsockopt(*peer, SOL_SOCKET, SO_LINGER, &resets, sizeof resets);
        peer_close(peer);
    }
    WAIT_UNTIL(daemon_metric(daemon, "matmuld_http_connections") == 1 &&
               daemon_status(daemon, "memory_bytes") <= busy_bytes);
    assert_string_equal(state_of_job(daemon, job), "running");
    http_delete(daemon, job);
    await_idle(daemon);
}

TEST(health_checks_answer_at_the_connection_cap)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--max-connections", "3", "--header-timeout-s", "1000"));
    int *second = peer_open(daemon), *third = peer_open(daemon);
    expect_status(ask(second, small_request()), 200);
    expect_status(ask(third, small_request()), 200);
    struct reply reply = expect_error(ask(peer_open(daemon), small_request()), 429, "overloaded", "max_connections");
    expect_header(reply, "Retry-After", "1");

    /* More silent connections than the daemon lets in beyond its cap. */
    int *oldest = peer_open(daemon);
    for (int i = 0; i < 400; i++)
        peer_open(daemon);
    for (const char *const *path = LIST("/healthz", "/readyz"); *path; path++)
        expect_header(expect_status(ask(peer_open(daemon), request_head("GET", *path, 0, "")), 200), "Connection",
                      "close");
    assert_true(peer_is_closed(oldest));
    expect_status(ask(second, small_request()), 200);

    peer_close(third);
    WAIT_UNTIL(daemon_status(daemon, "connections") == 2);
    expect_status(ask(peer_open(daemon), small_request()), 200);
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(max_body_holds_from_both_sides),
                     cmocka_unit_test(an_oversized_body_is_refused_before_it_is_sent),
                     cmocka_unit_test(a_client_that_sends_everything_first_still_gets_the_status),
                     cmocka_unit_test(a_small_refusal_keeps_the_connection), cmocka_unit_test(headers_have_a_deadline),
                     cmocka_unit_test(an_idle_connection_is_closed_but_not_a_waiting_one),
                     cmocka_unit_test(a_body_must_keep_to_the_minimum_rate),
                     cmocka_unit_test(a_reply_must_be_read_at_the_minimum_rate),
                     cmocka_unit_test(vanished_callers_leave_nothing_behind),
                     cmocka_unit_test(health_checks_answer_at_the_connection_cap));
}
