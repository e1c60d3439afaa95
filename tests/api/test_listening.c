/* Starting the daemon: its command line, and where and how it listens. */
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/peers.h"

static void expect_service(const struct daemon *daemon)
{
    uint64_t seed = 1;
    check_product(daemon, product_random(F32, 3, 5, 7, &seed), "");
    check_product(daemon, product_random(F32, 700, 900, 3, &seed), "");
}

TEST(help_and_version_need_nothing_else)
{
    expect_exit(LIST("--help"), 0, "--max-body SIZE");
    expect_exit(LIST("--version"), 0, "matmuld " MATMULD_VERSION "\n");
    expect_exit(LIST("--max-bodies", "1"), 2, "--max-bodies");
}

TEST(settings_reach_the_daemon_from_all_three_places)
{
    const char *file =
        file_write(text("%s/a.ini", temp_folder()), bytes_of("max_body = 1M\nmax_result = 1M\nqueue_depth = 7\n"));
    struct daemon *daemon = DAEMON(.flags = LIST("--config", file, "--max-body", "3M"),
                                   .env = LIST("MATMULD_MAX_BODY=2M", "MATMULD_MAX_RESULT=2M"));
    assert_int_equal(daemon_status(daemon, "limits.max_body"), 3 << 20);
    assert_int_equal(daemon_status(daemon, "limits.max_result"), 2 << 20);
    assert_int_equal(daemon_status(daemon, "limits.queue_depth"), 7);
}

TEST(bad_addresses_are_named)
{
    const char *const *addresses =
        LIST("127.0.0.1", "127.0.0.1:65536", "127.0.0.1:x", "::1:80", "[::1]", "[:", "unix:");
    for (; *addresses; addresses++)
        expect_exit(LIST("--listen", *addresses), 1, text("cannot listen on %s: ", *addresses));
}

/* The port is taken, so a daemon that gets past the refusal fails to bind, and nothing is ever open. */
TEST(listening_openly_needs_tokens_or_consent)
{
    int port = shared_daemon()->port;
    const char *tokens = file_write(text("%s/tokens", temp_folder()), bytes_of("secret\n"));
    for (const char *const *host = LIST("0.0.0.0", "", "[::]"); *host; host++)
        expect_exit(LIST("--listen", text("%s:%d", *host, port)), 1, "allow_anonymous");
    expect_exit(LIST("--listen", text("0.0.0.0:%d", port), "--allow-anonymous"), 1, "already in use");
    expect_exit(LIST("--listen", text("0.0.0.0:%d", port), "--token-file", tokens), 1, "already in use");
}

TEST(a_restart_takes_the_same_port_at_once)
{
    struct daemon *first = DAEMON(.flags = LIST("--listen", "localhost:0"));
    daemon_stop(first);
    expect_service(DAEMON(.flags = LIST("--listen", text("%d", first->port))));
}

TEST(ipv6_serves)
{
    int probe = socket(AF_INET6, SOCK_STREAM, 0);
    struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    bool has_ipv6 = probe >= 0 && bind(probe, (struct sockaddr *)&address, sizeof address) == 0;
    close(probe);
    skip_unless(has_ipv6, "IPv6 on loopback");
    struct daemon *daemon = DAEMON(.flags = LIST("--listen", "[::1]:0"));
    expect_text(daemon->url, "http://[::1]:");
    expect_service(daemon);
}

TEST(a_unix_socket_serves_and_is_never_stolen)
{
    const char *path = text("%s/socket", temp_folder());
    const char *const *flags = LIST("--listen", text("unix:%s", path));
    struct daemon *daemon = DAEMON(.flags = flags);
    expect_exit(flags, 1, "already in use");
    expect_service(daemon);
    expect_status(CALL(daemon, .path = "/v1/status", .headers = LIST("Host: anything")), 200);

    kill(daemon->pid, SIGKILL);
    daemon_wait_exit(daemon);
    daemon_stop(DAEMON(.flags = flags));
    assert_int_equal(access(path, F_OK), -1);

    file_write(path, bytes_of("precious"));
    expect_exit(flags, 1, "already in use");
    assert_string_equal(file_read(path).data, "precious");
}

static void make_certificate(const char *cert, const char *key)
{
    assert_int_equal(
        system(text("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "
                    "-subj /CN=localhost -addext subjectAltName=IP:127.0.0.1 -out %s -keyout %s 2>/dev/null",
                    cert, key)),
        0);
}

TEST(tls_serves_and_refuses_plain_text)
{
    const char *folder = temp_folder(), *cert = text("%s/cert", folder), *key = text("%s/key", folder);
    make_certificate(cert, key);
    struct daemon *daemon =
        DAEMON(.flags = LIST("--tls-cert", cert, "--tls-key", key, "--header-timeout-s", "3", "--max-body", "1M"),
               .ca_file = cert);
    int *silent = peer_open(daemon);
    expect_text(daemon->url, "https://");
    expect_service(daemon);
    struct bytes large = {arena_allocate(8 << 20), 8 << 20};
    expect_error(CALL(daemon, .path = "/v1/matmul", .body = large, .headers = LIST("Expect:")), 413, "too_large",
                 "max_body");
    assert_int_equal(socket_read_reply(*peer_sending(daemon, request_head("GET", "/healthz", 0, ""))).status, 0);
    WAIT_UNTIL(peer_is_closed(silent));
}

TEST(bad_tls_files_are_named)
{
    const char *folder = temp_folder(), *cert = text("%s/cert", folder), *key = text("%s/key", folder);
    make_certificate(cert, text("%s/lost", folder));
    expect_exit(LIST("--tls-cert", cert), 1, "both tls_cert and tls_key");
    expect_exit(LIST("--tls-cert", cert, "--tls-key", key), 1, key);
    make_certificate(text("%s/other", folder), key);
    expect_exit(LIST("--tls-cert", cert, "--tls-key", key), 1, "cannot serve TLS");
    expect_exit(LIST("--tls-cert", key, "--tls-key", cert), 1, "cannot serve TLS");
}

static int status_trusting(const struct daemon *daemon, const char *cert)
{
    struct daemon client = *daemon;
    client.ca_file = cert;
    return CALL(&client, .path = "/healthz", .headers = LIST("Connection: close"), .may_fail = true).status;
}

TEST(sighup_loads_a_new_certificate_and_keeps_the_old_for_a_bad_one)
{
    const char *folder = temp_folder(), *cert = text("%s/cert", folder), *key = text("%s/key", folder);
    make_certificate(cert, key);
    const char *first = file_write(text("%s/first", folder), file_read(cert));
    struct daemon *daemon = DAEMON(.flags = LIST("--tls-cert", cert, "--tls-key", key), .ca_file = first);
    make_certificate(cert, key);
    const char *second = file_write(text("%s/second", folder), file_read(cert));
    assert_int_equal(status_trusting(daemon, second), 0);
    kill(daemon->pid, SIGHUP);
    daemon_wait_log(daemon, "certificate read again");
    expect_service(daemon); /* on the connection that was open */
    assert_int_equal(status_trusting(daemon, second), 200);
    assert_int_equal(status_trusting(daemon, first), 200); /* that connection again, which this closes */
    assert_int_equal(status_trusting(daemon, first), 0);

    make_certificate(cert, text("%s/lost", folder));
    kill(daemon->pid, SIGHUP);
    daemon_wait_log(daemon, "keeping the old certificate");
    assert_int_equal(status_trusting(daemon, second), 200);
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(help_and_version_need_nothing_else),
                     cmocka_unit_test(settings_reach_the_daemon_from_all_three_places),
                     cmocka_unit_test(bad_addresses_are_named),
                     cmocka_unit_test(sighup_loads_a_new_certificate_and_keeps_the_old_for_a_bad_one),
                     cmocka_unit_test(listening_openly_needs_tokens_or_consent),
                     cmocka_unit_test(a_restart_takes_the_same_port_at_once), cmocka_unit_test(ipv6_serves),
                     cmocka_unit_test(a_unix_socket_serves_and_is_never_stolen),
                     cmocka_unit_test(tls_serves_and_refuses_plain_text), cmocka_unit_test(bad_tls_files_are_named));
}
