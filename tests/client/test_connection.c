/* Where libmatmul connects, and what it does when a connection fails. */
#include <stdlib.h>

#include "client/impostor.h"
#include "client/library.h"
#include "client/shell.h"
#include "lib/transport.h"

static struct product small_product(void)
{
    uint64_t seed = 1;
    return product_random(F32, 3, 5, 7, &seed);
}

enum request { APPEND, SUBMIT, STORE, STORE_MIDWAY, PUT_IF, DELETE, MULTIPLY };

static bool send_request(struct matmul_client *client, enum request request)
{
    struct matmul_call call = call_of(small_product(), request == STORE ? LIST("store=y") : NULL);
    const struct matmul_steps steps = {
        .json = json("[{'op': 'add', 'a': 'y', 'b': 'y', 'store': 'y'}, {'op': 'add', 'a': 'w', 'b': 'w'}]").data};
    return request == APPEND         ? matmul_append(client, "w", &call.a, NULL, NULL)
           : request == SUBMIT       ? matmul_job_submit(client, &call, (char[MATMUL_JOB_ID_BYTES]){0})
           : request == STORE_MIDWAY ? matmul_compute_steps(client, &steps, NULL, new_reply())
           : request == PUT_IF       ? matmul_put(client, "w", &call.a, LIST("if_none_match=*"))
           : request == DELETE       ? matmul_delete(client, "w")
                                     : matmul_compute(client, &call, new_reply());
}

TEST(only_a_request_that_changes_nothing_is_sent_again_after_a_lost_reply)
{
    for (enum request request = APPEND; request <= MULTIPLY; request++) {
        const char *count_path = text("%s/count%d", temp_folder(), request);
        struct matmul_client *client = client_of(impostor_losing_replies(count_path), NULL);
        expect_ok(client, matmul_list_devices(client, new_reply()));
        bool succeeded = send_request(client, request);
        assert_int_equal(file_read(count_path).size, request == MULTIPLY ? 2 : 1);
        expect_failure(client, succeeded, 0, "connection",
                       request == MULTIPLY ? "no reply" : "may have been carried out");
        expect_ok(client, matmul_list_devices(client, new_reply()));
    }
}

struct restart {
    const char *const *flags;
    double at_ms;
    struct daemon *daemon;
};

static bool start_when_due(void *context, int64_t sent, int64_t send_total, int64_t received, int64_t receive_total)
{
    (void)sent, (void)send_total, (void)received, (void)receive_total;
    struct restart *restart = context;
    if (!restart->daemon && now_ms() > restart->at_ms)
        restart->daemon = DAEMON(.flags = restart->flags);
    return true;
}

TEST(a_daemon_that_restarts_is_waited_for)
{
    const char *url = text("unix:%s/socket", temp_folder());
    struct restart restart = {.flags = LIST("--listen", "127.0.0.1:0", "--listen", url)};
    struct daemon *first = DAEMON(.flags = restart.flags);
    struct matmul_client *client = client_of(url, NULL), *newcomer = client_of(url, NULL);
    expect_ok(client, send_request(client, APPEND));
    daemon_stop(first);
    matmul_set_retry_s(client, 0.3);
    expect_failure(client, send_request(client, APPEND), 0, "connection", "socket");
    matmul_set_retry_s(newcomer, 1e9);
    expect_failure(newcomer, send_request(newcomer, APPEND), 0, "connection", "socket");

    restart.at_ms = now_ms() + 500;
    matmul_set_retry_s(client, PATIENCE_MS / 1e3);
    matmul_set_progress(client, start_when_due, &restart);
    struct matmul_reply *reply = new_reply();
    expect_ok(client, send_request(client, APPEND) && matmul_get(client, "w", NULL, reply));
    expect_same_tensor(tensor_of(reply->result), small_product().a);
}

/* Without connecting, since the port is not the test's. */
TEST(the_default_is_the_address_that_the_daemon_takes)
{
    unsetenv("MATMUL_URL");
    assert_string_equal(client_of(NULL, NULL)->url, "http://127.0.0.1:8080");
}

TEST(a_proxy_is_for_other_hosts_alone)
{
    struct daemon *daemon = shared_daemon();
    const char *proxy = impostor_start(bytes_of("HTTP/1.1 502 Bad\r\n\r\nthe proxy speaks"));
    struct shell shell = shell_for(daemon);
    for (const char *const *variable = LIST("http_proxy", "ALL_PROXY"); *variable; variable++) {
        const char *command =
            text("unset no_proxy NO_PROXY http_proxy all_proxy; %s=%s matmul ls --url", *variable, proxy);
        for (const char *const *host = LIST("http://127.0.0.1", "127.0.0.1", "HTTP://me@127.1"); *host; host++)
            shell_expect(shell, text("%s %s:%d", command, *host, daemon->port));
        shell_expect_failure(shell, text("%s http://127.0.0.1.invalid", command), 1, "the proxy speaks");
    }
    for (const char *const *url = LIST("http://LocalHost:1", "https://a.localhost", "http://[::1]:1", "127.9.9.9");
         *url; url++)
        assert_true(client_of(*url, NULL)->is_loopback);
}

int main(void)
{
    unsetenv("MATMUL_TOKEN");
    return RUN_TESTS(cmocka_unit_test(only_a_request_that_changes_nothing_is_sent_again_after_a_lost_reply),
                     cmocka_unit_test(a_daemon_that_restarts_is_waited_for),
                     cmocka_unit_test(the_default_is_the_address_that_the_daemon_takes),
                     cmocka_unit_test(a_proxy_is_for_other_hosts_alone));
}
