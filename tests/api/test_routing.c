/* HTTP itself: methods, paths, encodings and the headers of replies. */
#include "api/peers.h"

TEST(a_wrong_method_lists_the_right_ones)
{
    struct daemon *daemon = shared_daemon();
    expect_header(expect_error(http_get(daemon, "/v1/matmul"), 405, "method_not_allowed", "POST"), "Allow",
                  "POST, OPTIONS");
    expect_header(expect_status(CALL(daemon, .method = "PATCH", .path = "/v1/matrices/w"), 405), "Allow",
                  "GET, HEAD, PUT, DELETE, OPTIONS");
    expect_header(expect_status(CALL(daemon, .method = "OPTIONS", .path = "/v1/status"), 204), "Allow",
                  "GET, HEAD, OPTIONS");
}

TEST(head_gives_the_headers_of_get)
{
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 1;
    struct bytes file = npy_encode(tensor_random(F32, SHAPE(300, 70), &seed));
    expect_header(expect_status(http_put(daemon, "/v1/matrices/seen", file), 201), "Location", "/v1/matrices/seen");
    struct reply reply = expect_status(CALL(daemon, .method = "HEAD", .path = "/v1/matrices/seen"), 200);
    expect_header(reply, "Matmul-Shape", "300,70");
    expect_header(reply, "Content-Length", text("%zu", http_get(daemon, "/v1/matrices/seen").body.size));
}

TEST(paths_mean_only_what_they_say)
{
    struct daemon *daemon = shared_daemon();
    expect_status(http_put(daemon, "/v1/matrices/kept", bytes_of("[1]")), 201);
    expect_status(http_delete(daemon, "/v1/matrices/kept%00other"), 400);
    expect_status(http_delete(daemon, "/v1/matrices/kept/other"), 400);
    expect_status(http_put(daemon, "/v1/matrices/..%2Fkept", bytes_of("[2]")), 400);
    expect_error(http_put(daemon, "/v1/matrices/a/b", bytes_of("[2]")), 400, "bad_request",
                 "'a/b' is not a matrix name");
    expect_error(http_post(daemon, "/v1/matrices/a/b/rows", bytes_of("[2]")), 400, "bad_request", "not a matrix name");
    expect_status(http_put(daemon, text("/v1/matrices/a%0127d", 1), bytes_of("[2]")), 201);
    expect_status(http_delete(daemon, text("/v1/matrices/a%0127d%0500d", 1, 1)), 400);
    expect_field(http_get(daemon, "/v1/matrices/%6Bept/?&format=json&"), "data", "[1]");
}

static int send_chunked(const struct daemon *daemon, const char *method, const char *path, const char *chunks)
{
    const char *request = text("%s %s HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n%s0\r\n\r\n",
                               method, path, chunks);
    return socket_read_reply(*peer_sending(daemon, bytes_of(request))).status;
}

TEST(a_delete_that_says_more_deletes_nothing)
{
    struct daemon *daemon = shared_daemon();
    const char *path = "/v1/matrices/whole";
    expect_status(http_put(daemon, path, bytes_of("[1, 2, 3]")), 201);
    for (const char *const *query = LIST("rows=1:2", "dry_run=true", "force", "=1", "%00"); *query; query++)
        expect_error(http_delete(daemon, text("%s?%s", path, *query)), 400, "bad_request", "takes none");
    expect_error(CALL(daemon, .method = "DELETE", .path = path, .body = bytes_of("[1]")), 400, "bad_request",
                 "no body");
    expect_status(CALL(daemon, .method = "DELETE", .path = path, .headers = LIST("Content-Range: rows 1-2/3")), 400);
    assert_int_equal(send_chunked(daemon, "DELETE", path, "3\r\n[1]\r\n"), 400);
    expect_field(http_get(daemon, text("%s?format=json", path)), "data", "[1,2,3]");
    assert_int_equal(send_chunked(daemon, "DELETE", text("%s?&", path), ""), 204);
}

static void expect_strictness(const struct daemon *daemon, const char *method, const char *pattern)
{
    const char *open = strchr(pattern, '{');
    const char *path = open ? text("%.*sx%s", (int)(open - pattern), pattern, strchr(open, '}') + 1) : pattern;
    const char *with_query = text("%s?surprise=1", path);
    expect_text(expect_status(CALL(daemon, .method = method, .path = with_query), 400).body.data, "surprise");
    expect_status(CALL(daemon, .method = "OPTIONS", .path = with_query), 204);
    struct reply reply =
        expect_status(CALL(daemon, .method = method, .path = path, .body = json("{'surprise': 1}")), 400);
    if (strcmp(method, "GET") == 0 || strcmp(method, "DELETE") == 0) {
        expect_text(reply.body.data, "takes no body");
        assert_int_equal(send_chunked(daemon, method, path, "1\r\nx\r\n"), 400);
    }
}

/* `make test-openapi` shows that the document lists the routes of the daemon's table. */
TEST(every_route_refuses_what_it_does_not_understand)
{
    struct daemon *daemon = shared_daemon();
    const cJSON *paths = reply_field(http_get(daemon, "/openapi.json"), "paths");
    int route_count = 0;
    for (const cJSON *path = paths->child; path; path = path->next) {
        for (const char *const *method = LIST("GET", "POST", "PUT", "DELETE"); *method; method++) {
            if (!cJSON_GetObjectItem(path, *method))
                continue;
            expect_strictness(daemon, *method, path->string);
            route_count++;
        }
    }
    assert_true(route_count >= 27); /* the paths with a model version only refer to others */
}

TEST(encodings_that_are_not_supported_are_named)
{
    struct daemon *daemon = shared_daemon();
    expect_error(
        CALL(daemon, .path = "/v1/matmul", .body = bytes_of(SMALL_PRODUCT), .headers = LIST("Content-Encoding: zstd")),
        415, "unsupported_media", "zstd");
    int *peer = peer_sending(daemon, request_head("POST", "/v1/matmul", 0, "Transfer-Encoding: gzip\r\n"));
    /* From version 1.0, libmicrohttpd gives this answer itself, as a 501. */
    struct reply reply = socket_read_reply(*peer);
    expect_text(expect_status(reply, reply.status == 501 ? 501 : 400).body.data, "Transfer-Encoding");
}

TEST(what_is_not_http_harms_nothing)
{
    struct daemon *daemon = shared_daemon();
    const char *const *requests =
        LIST("GET\r\n\r\n", "GET HTTP/1.1\r\n\r\n", "POST /v1/matmul HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
             "POST /v1/matmul HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nxyz\r\n",
             "GET / HTTP/1.1\r\nno colon\r\n\r\n", text("GET /healthz HTTP/1.1\r\nLong: %0300000d\r\n\r\n", 1));
    for (; *requests; requests++) {
        int *peer = peer_open(daemon);
        socket_send(*peer, bytes_of(*requests));
        int status = socket_read_reply(*peer).status;
        assert_true(status == 0 || status >= 400);
    }
    expect_status(socket_read_reply(*peer_sending(daemon, bytes_of("GET /healthz HTTP/1.0\r\n\r\n"))), 200);
}

TEST(a_reply_describes_its_result_in_headers)
{
    struct daemon *daemon = shared_daemon();
    struct reply reply = expect_status(http_post(daemon, "/v1/matmul", bytes_of(SMALL_PRODUCT)), 200);
    expect_header(reply, "Matmul-Recipe", reply_string(reply, "recipe"));
    expect_text(reply_header(reply, "Server-Timing"), ", kernel;dur=");
    reply = http_post(daemon, "/v1/matmul", json("{'a': [1, 2], 'b': [3, 4]}"));
    expect_header(expect_field(reply, "data", "11"), "Matmul-Shape", "");
}

TEST(the_inference_protocol_has_its_own_errors)
{
    struct daemon *daemon = shared_daemon();
    for (const char *const *path = LIST("/v2", "/v2/models/matmul", "/v2/models/matmul/versions/1/ready"); *path;
         path++)
        expect_status(http_get(daemon, *path), 200);
    expect_text(reply_string(expect_status(http_get(daemon, "/v2/models/resnet"), 404), "error"), "matmul");
    struct reply reply = CALL(daemon, .path = "/v2/models/matmul/infer", .body = bytes_of("{}"),
                              .headers = LIST("Inference-Header-Content-Length: -2"));
    expect_text(reply_string(expect_status(reply, 400), "error"), "'-2'");
}

int main(void)
{
    return RUN_TESTS(
        cmocka_unit_test(a_wrong_method_lists_the_right_ones), cmocka_unit_test(head_gives_the_headers_of_get),
        cmocka_unit_test(paths_mean_only_what_they_say), cmocka_unit_test(a_delete_that_says_more_deletes_nothing),
        cmocka_unit_test(every_route_refuses_what_it_does_not_understand),
        cmocka_unit_test(encodings_that_are_not_supported_are_named), cmocka_unit_test(what_is_not_http_harms_nothing),
        cmocka_unit_test(a_reply_describes_its_result_in_headers),
        cmocka_unit_test(the_inference_protocol_has_its_own_errors));
}
