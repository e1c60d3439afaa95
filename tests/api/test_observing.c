/* What an operator sees: request ids, the log and the metrics. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/peers.h"

static struct reply call_as(const struct daemon *daemon, const char *id, const char *path)
{
    return CALL(daemon, .path = path, .body = bytes_of(SMALL_PRODUCT), .headers = LIST(text("X-Request-Id: %s", id)));
}

static int occurrences(const char *whole, const char *part)
{
    int count = 0;
    for (; (whole = strstr(whole, part)); whole++)
        count++;
    return count;
}

TEST(a_request_id_is_echoed_or_made)
{
    struct daemon *daemon = shared_daemon();
    expect_header(call_as(daemon, "mine-1", "/v1/matmul"), "X-Request-Id", "mine-1");
    expect_header(call_as(daemon, text("%0128d", 1), "/nowhere"), "X-Request-Id", text("%0128d", 1));
    for (const char *const *id = LIST(text("%0129d", 1), "a\x1b[31m", "\xff"); *id; id++)
        assert_int_equal(strlen(reply_header(call_as(daemon, *id, "/v1/matmul"), "X-Request-Id")), 16);
    assert_string_not_equal(reply_header(http_get(daemon, "/healthz"), "X-Request-Id"),
                            reply_header(http_get(daemon, "/healthz"), "X-Request-Id"));
}

TEST(each_request_is_one_line_of_text)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--log-format", "text"));
    struct reply reply = call_as(daemon, "good", "/v1/matmul");
    call_as(daemon, "bad status=200", "/a%0Aforged%1B");
    daemon_stop(daemon);
    const char *log = daemon_log(daemon);
    assert_int_equal(occurrences(log, " info request id=good peer=127.0.0.1:"), 1);
    expect_text(log, text(" method=POST path=/v1/matmul status=200 received_bytes=%zu sent_bytes=%zu duration_ms=",
                          strlen(SMALL_PRODUCT), reply.body.size));
    expect_text(log, "id=\"bad status=200\"");
    expect_text(log, "path=/a\\x0aforged\\x1b status=404");
    expect_text(log, "code=not_found detail=\"there is no route");
    assert_null(strstr(log, "\nforged"));
}

TEST(every_line_of_a_json_log_is_json)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--log-format", "json"));
    call_as(daemon, "a\"b\\", "/%22%0A%FF%C3%A9");
    const char *long_path = "/";
    for (int i = 0; i < 1000; i++)
        long_path = text("%s%%01", long_path);
    call_as(daemon, "long", long_path);
    daemon_stop(daemon);
    int matches = 0;
    for (char *rest = daemon_log(daemon); *rest;) {
        struct reply line = {
            .json = cJSON_ParseWithOpts(strsep(&rest, "\n"), NULL, true), .path = "the log", .body = bytes_of("")};
        assert_int_equal(strlen(reply_string(line, "time")), strlen("2026-01-05T09:30:12.345Z"));
        if (reply_field(line, "id") && strcmp(reply_string(line, "id"), "a\"b\\") == 0) {
            assert_string_equal(reply_string(line, "path"), "/\"\n\u00ff\u00e9");
            assert_string_equal(reply_string(line, "code"), "not_found");
            matches += reply_number(line, "status") == 404;
        }
        cJSON_Delete((cJSON *)line.json);
    }
    assert_int_equal(matches, 1);
}

TEST(request_lines_can_be_turned_off)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--log-requests", "false"));
    call_as(daemon, "quiet", "/v1/matmul");
    daemon_stop(daemon);
    assert_null(strstr(daemon_log(daemon), "quiet"));
}

static double requests(const struct daemon *daemon, const char *method, const char *route, int status)
{
    return daemon_metric(
        daemon, text("matmuld_http_requests_total{method=\"%s\",route=\"%s\",status=\"%d\"}", method, route, status));
}

TEST(metrics_count_requests_phases_and_work)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--memory", "64M"));
    for (int i = 0; i < 3; i++)
        expect_status(call_as(daemon, "counted", "/v1/matmul"), 200);
    http_post(daemon, "/v1/matmul", bytes_of("{"));
    http_get(daemon, "/v1/matrices/one");
    http_get(daemon, "/v1/matrices/two");
    http_get(daemon, "/never%22seen");
    assert_true(requests(daemon, "POST", "/v1/matmul", 200) == 3);
    assert_true(requests(daemon, "POST", "/v1/matmul", 400) == 1);
    assert_true(requests(daemon, "GET", "/v1/matrices/{name}", 404) == 2);
    assert_true(requests(daemon, "other", "other", 404) == 1);
    assert_true(daemon_metric(daemon, "matmuld_http_received_bytes_total") == 3 * strlen(SMALL_PRODUCT) + 1);
    assert_true(daemon_metric(daemon, "matmuld_job_phase_seconds_bucket{phase=\"kernel\",le=\"+Inf\"}") == 3);
    assert_true(daemon_metric(daemon, text("matmuld_device_flops_total{device=\"%d\"}", daemon_device(daemon).id)) ==
                3 * 12);
    assert_true(daemon_metric(daemon, "matmuld_memory_limit_bytes") == 64 << 20);
}

TEST(the_manual_lists_every_metric)
{
    const char *manual = file_read("docs/operations.md").data, *prefix = "# TYPE matmuld_";
    int count = 0;
    for (const char *at = http_get(shared_daemon(), "/metrics").body.data; (at = strstr(at, prefix)); count++) {
        at += strlen(prefix);
        expect_text(manual, text("`%.*s`", (int)strcspn(at, " "), at));
    }
    assert_true(count > 20);
}

TEST(promtool_accepts_the_metrics)
{
    struct daemon *daemon = shared_daemon();
    const char *promtool = getenv("PROMTOOL");
    skip_unless(promtool && access(promtool, X_OK) == 0, "promtool (make promtool)");
    call_as(daemon, "counted", "/v1/matmul");
    struct reply reply = http_get(daemon, "/metrics");
    expect_text(reply_header(reply, "Content-Type"), "text/plain; version=0.0.4");
    const char *file = file_write(text("%s/metrics", temp_folder()), reply.body);
    assert_int_equal(system(text("'%s' check metrics <'%s'", promtool, file)), 0);
}

int main(void)
{
    return RUN_TESTS(
        cmocka_unit_test(a_request_id_is_echoed_or_made), cmocka_unit_test(each_request_is_one_line_of_text),
        cmocka_unit_test(every_line_of_a_json_log_is_json), cmocka_unit_test(request_lines_can_be_turned_off),
        cmocka_unit_test(metrics_count_requests_phases_and_work), cmocka_unit_test(the_manual_lists_every_metric),
        cmocka_unit_test(promtool_accepts_the_metrics));
}
