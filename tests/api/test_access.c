/* Bearer tokens, and the Origin and Host rules. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "api/peers.h"

static struct reply status_with(const struct daemon *daemon, const char *header)
{
    return CALL(daemon, .path = "/v1/status", .headers = LIST(header));
}

static int status_for(const struct daemon *daemon, const char *token)
{
    return status_with(daemon, text("Authorization: Bearer %s", token)).status;
}

static const char *token_file(const char *contents)
{
    return file_write(text("%s/tokens", temp_folder()), bytes_of(contents));
}

TEST(only_a_listed_token_gets_in)
{
    const char *file = token_file("\xEF\xBB\xBFsecret-one\r\n\r\n#comment\r\n  secret-two  ");
    struct daemon *daemon = DAEMON(.flags = LIST("--token-file", file));
    assert_int_equal(status_for(daemon, "secret-one"), 200);
    expect_status(status_with(daemon, "authorization: bearer  secret-two"), 200);
    for (const char *const *token = LIST("secret-on", "secret-one1", "SECRET-ONE", "#comment", "", text("%02000d", 1));
         *token; token++)
        assert_int_equal(status_for(daemon, *token), 401);
    expect_error(status_with(daemon, "Authorization: Basic secret-one"), 401, "unauthorized", "Bearer");
    expect_header(http_get(daemon, "/v1/status"), "WWW-Authenticate", "Bearer realm=\"matmuld\"");
    expect_status(http_get(daemon, "/v1/status?access_token=secret-one"), 401);
    daemon_stop(daemon);
    assert_null(strcasestr(daemon_log(daemon), "secret-"));
}

TEST(every_route_but_health_and_the_page_needs_it)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--token-file", token_file("secret\n")));
    const char *const *guarded =
        LIST("/v1/matmul", "/v1/matrices", "/v1/matrices/w", "/v1/jobs/1", "/v1/devices", "/metrics", "/openapi.json",
             "/v2", "/v2/models/matmul/infer", "/healthz/../v1/status", "/nowhere");
    for (; *guarded; guarded++) {
        for (const char *const *method = LIST("GET", "POST", "PUT", "DELETE"); *method; method++)
            expect_status(CALL(daemon, .method = *method, .path = *guarded), 401);
    }
    for (const char *const *path = LIST("/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"); *path; path++)
        expect_status(http_get(daemon, *path), 200);
    const char *policy = reply_header(expect_status(http_get(daemon, "/"), 200), "Content-Security-Policy");
    expect_text(policy, "default-src 'none'");
}

TEST(a_stranger_reserves_nothing)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--token-file", token_file("secret\n")), .token = "secret");
    int64_t idle_bytes = daemon_status(daemon, "memory_bytes");
    int *peer = peer_sending(daemon, request_head("POST", "/v1/matmul?m=2048&n=2048&k=2048&dtype=f32", 32 << 20, ""));
    expect_error(socket_read_reply(*peer), 401, "unauthorized", "Authorization");
    assert_int_equal(daemon_status(daemon, "memory_bytes"), idle_bytes);
}

TEST(sighup_reads_the_tokens_again)
{
    const char *file = token_file("old\n");
    struct daemon *daemon = DAEMON(.flags = LIST("--token-file", file));
    file_write(file, bytes_of("new\nnewer\n"));
    kill(daemon->pid, SIGHUP);
    daemon_wait_log(daemon, "now 2");
    assert_int_equal(status_for(daemon, "old"), 401);
    assert_int_equal(status_for(daemon, "new"), 200);

    unlink(file);
    kill(daemon->pid, SIGHUP);
    daemon_wait_log(daemon, "keeping the old tokens");
    assert_int_equal(status_for(daemon, "new"), 200);

    file_write(file, bytes_of(""));
    kill(daemon->pid, SIGHUP);
    daemon_wait_log(daemon, "now 0");
    assert_int_equal(status_for(daemon, "new"), 401);
    assert_int_equal(status_for(daemon, ""), 401);
}

TEST(sighup_without_tokens_is_harmless)
{
    struct daemon *daemon = shared_daemon();
    kill(daemon->pid, SIGHUP);
    daemon_wait_log(daemon, "SIGHUP");
    expect_status(http_get(daemon, "/readyz"), 200);
}

TEST(bad_access_settings_stop_the_start)
{
    expect_exit(LIST("--token-file", "/nonexistent/tokens"), 1, "/nonexistent/tokens");
    expect_exit(LIST("--token-file", token_file("\n# none yet\n")), 1, "holds no token");
    expect_exit(LIST("--token-file", token_file("good\nBearer bad\n")), 1, "line 2");
    expect_exit(LIST("--allow-origins", "app.example"), 1, "'app.example'");
    expect_exit(LIST("--allow-origins", "https://app.example/page"), 1, "'https://app.example/page'");
}

TEST(a_tokenless_loopback_listener_checks_host)
{
    struct daemon *daemon = shared_daemon();
    for (const char *const *host = LIST("localhost", "LocalHost:1", "127.0.0.1", "127.9.9.9:80", "[::1]:80"); *host;
         host++)
        expect_status(status_with(daemon, text("Host: %s", *host)), 200);
    for (const char *const *host = LIST("a.example", "localhost.a.example", "127.0.0.1.a.example:80", "[::2]"); *host;
         host++)
        expect_error(status_with(daemon, text("Host: %s", *host)), 403, "forbidden", *host);
    struct daemon *guarded = DAEMON(.flags = LIST("--token-file", token_file("secret\n")), .token = "secret");
    expect_status(status_with(guarded, "Host: a.example"), 200);
}

/* As the container runs it. The calls still go to loopback. */
static struct daemon *start_anonymous(const char *allow_origins)
{
    struct daemon *daemon = daemon_spawn((struct daemon_options){
        .flags = LIST("--listen", "0.0.0.0:0", "--allow-anonymous", "--allow-origins", allow_origins)});
    daemon_wait_listening(daemon);
    daemon->url = text("http://127.0.0.1:%d", daemon->port);
    expect_status(http_put(daemon, "/v1/matrices/w", bytes_of("[1]")), 201);
    return daemon;
}

static int status_under(const struct daemon *daemon, const char *method, const char *host, const char *const *headers)
{
    return CALL(daemon, .method = method, .path = "/v1/matrices/w",
                .headers = LIST(text("Host: %s", host), headers[0], headers[1]))
        .status;
}

TEST(a_page_whose_domain_points_at_an_anonymous_daemon_is_refused)
{
    struct daemon *daemon = start_anonymous("http://listed.example:8080");
    const char *const *page = LIST("Accept-Language: en-US,en;q=0.9", "User-Agent: Mozilla/5.0");
    for (const char *const *host = LIST("a.example:8080", "a.example.", "127.0.0.1.a.example"); *host; host++) {
        assert_int_equal(status_under(daemon, "GET", *host, page), 403);
        assert_int_equal(status_under(daemon, "GET", *host, LIST("Accept-Language;", "User-Agent: curl/8")), 403);
        assert_int_equal(status_under(daemon, "DELETE", *host, LIST(text("Origin: http://%s", *host))), 403);
        /* The owner's page came over HTTPS, and its form posts over plain HTTP. */
        assert_int_equal(status_under(daemon, "POST", *host, LIST(text("Origin: https://%s", *host), page[0])), 403);
    }
    for (const char *const *host =
             LIST("localhost:8080", "192.0.2.7:8080", "[2001:db8::7]", "gpubox", "listed.example:8080");
         *host; host++) {
        assert_int_equal(status_under(daemon, "GET", *host, page), 200);
        assert_int_equal(status_under(daemon, "GET", *host, LIST(text("Origin: http://%s", *host))), 200);
    }
}

TEST(programs_call_an_anonymous_daemon_by_any_name)
{
    struct daemon *daemon = start_anonymous("http://listed.example");
    const char *const *const callers[] = {
        LIST("User-Agent: python-requests/2.32", "Accept-Encoding: gzip, deflate"),
        LIST("User-Agent: Mozilla/5.0 (Windows NT 10.0) PowerShell/7.4"),
        LIST("Accept-Language: *", "Sec-Fetch-Mode: cors"), /* Node, or a browser through an HTTPS proxy */
        LIST("Origin: http://listed.example", "Accept-Language: en"),
    };
    for (const char *const *host =
             LIST("matmuld:8080", "matmuld.default", "matmuld.default.svc.cluster.local", "gpu.example.com");
         *host; host++)
        for (size_t i = 0; i < COUNT_OF(callers); i++)
            assert_int_equal(status_under(daemon, "GET", *host, callers[i]), 200);
    assert_int_equal(status_under(daemon, "DELETE", "gpu.example.com", LIST("Origin: https://gpu.example.com")), 204);
}

TEST(a_foreign_origin_is_refused)
{
    struct daemon *daemon = shared_daemon();
    expect_status(status_with(daemon, text("Origin: %s", daemon->url)), 200);
    for (const char *const *origin = LIST("https://a.example", "null", "http://127.0.0.1:1", text("%s0", daemon->url));
         *origin; origin++) {
        struct reply reply = CALL(daemon, .path = "/v1/matmul?store=planted", .body = bytes_of(SMALL_PRODUCT),
                                  .headers = LIST(text("Origin: %s", *origin)));
        assert_null(reply_header(expect_error(reply, 403, "forbidden", *origin), "Access-Control-Allow-Origin"));
    }
    expect_status(http_get(daemon, "/v1/matrices/planted"), 404);
}

TEST(a_listed_origin_gets_cors)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--allow-origins", "https://a.example/, http://b.example:81",
                                                 "--token-file", token_file("secret\n")));
    const char *origin = "Origin: https://a.example";
    struct reply reply =
        expect_status(CALL(daemon, .method = "OPTIONS", .path = "/v1/matrices/w", .headers = LIST(origin)), 204);
    expect_header(reply, "Access-Control-Allow-Origin", "https://a.example");
    expect_text(reply_header(reply, "Access-Control-Allow-Methods"), "PUT");
    expect_text(reply_header(reply, "Access-Control-Allow-Headers"), "Authorization");
    expect_header(expect_status(status_with(daemon, origin), 401), "Access-Control-Allow-Origin", "https://a.example");
    daemon->token = "secret";
    reply = expect_status(status_with(daemon, "Origin: http://b.example:81"), 200);
    expect_text(reply_header(reply, "Access-Control-Expose-Headers"), "Matmul-Shape");
    expect_header(reply, "Vary", "Origin");
    expect_status(status_with(daemon, "Origin: http://b.example"), 403);
    expect_status(status_with(DAEMON(.flags = LIST("--allow-origins", "*")), origin), 200);
}

int main(void)
{
    return RUN_TESTS(
        cmocka_unit_test(only_a_listed_token_gets_in), cmocka_unit_test(every_route_but_health_and_the_page_needs_it),
        cmocka_unit_test(a_stranger_reserves_nothing), cmocka_unit_test(sighup_reads_the_tokens_again),
        cmocka_unit_test(sighup_without_tokens_is_harmless), cmocka_unit_test(bad_access_settings_stop_the_start),
        cmocka_unit_test(a_tokenless_loopback_listener_checks_host), cmocka_unit_test(a_foreign_origin_is_refused),
        cmocka_unit_test(a_listed_origin_gets_cors),
        cmocka_unit_test(a_page_whose_domain_points_at_an_anonymous_daemon_is_refused),
        cmocka_unit_test(programs_call_an_anonymous_daemon_by_any_name));
}
