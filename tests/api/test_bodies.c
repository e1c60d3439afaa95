/* Every way to send operands and to receive a result. */
#include <unistd.h>

#include "support/suite.h"

#define TWO_BY_TWO "'a': [[1,2],[3,4]], 'b': [[5,6],[7,8]]"
#define THEIR_PRODUCT "[[19,22],[43,50]]"

static struct reply post(const char *body)
{
    return http_post(shared_daemon(), "/v1/matmul", json("%s", body));
}

static struct reply expect_type(struct reply reply, const char *content_type)
{
    expect_text(reply_header(expect_status(reply, 200), "Content-Type"), content_type);
    return reply;
}

static struct product with_c(enum type type, uint64_t seed)
{
    struct product product = product_random(type, 3, 5, 7, &seed);
    product.c = tensor_random(type == I8 ? I32 : type, SHAPE(3, 5), &seed);
    return product;
}

static const char *typed_json(const struct tensor *tensor)
{
    return json("{'data': %s, 'dtype': '%s'}", tensor_json(tensor), types[tensor->type].name).data;
}

TEST(a_json_reply_describes_the_job)
{
    struct daemon *daemon = shared_daemon();
    struct device_info device = daemon_device(daemon);
    struct reply reply = expect_type(post("{" TWO_BY_TWO "}"), "application/json");
    expect_field(reply, "data", THEIR_PRODUCT);
    expect_field(reply, "shape", "[2,2]");
    expect_field(reply, "dtype", "'f64'");
    expect_field(reply, "launch", "'host'");
    assert_int_equal(strspn(reply_string(reply, "id"), "0123456789abcdef"), 32);
    assert_int_equal(reply_number(reply, "device"), device.id);
    assert_true(device_has_family(&device, reply_string(reply, "kernel")));
    assert_true(reply_number(reply, "gflops") >= 0);
    for (const char *const *phase = LIST("receive", "queue", "compile", "upload", "kernel", "download"); *phase;
         phase++) {
        double duration_ms = reply_number(reply, text("timings.%s_ms", *phase));
        assert_true(duration_ms >= 0 && duration_ms <= reply_number(reply, "timings.total_ms"));
    }
}

TEST(gflops_follows_from_the_kernels_time)
{
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 1;
    struct reply reply =
        http_post(daemon, "/v1/matmul?format=none", product_body(product_random(F32, 300, 400, 500, &seed)));
    double flops = reply_number(reply, "gflops") * reply_number(reply, "timings.kernel_ms") * 1e6;
    assert_in_range(flops, 2 * 300 * 400 * 500 * 0.9, 2 * 300 * 400 * 500 * 1.1);
    assert_null(reply_field(reply, "data"));
}

TEST(every_reply_format_has_the_headers)
{
    struct daemon *daemon = shared_daemon();
    struct device_info device = daemon_device(daemon);
    for (const char *const *format = LIST("json", "base64", "npy", "raw", "none"); *format; format++) {
        struct reply reply = CALL(daemon, .path = text("/v1/matmul?format=%s&kernel=naive", *format),
                                  .body = product_body(with_c(F32, 2)), .headers = LIST("X-Request-Id: abc-123"));
        expect_status(reply, 200);
        expect_text(reply_header(reply, "Server-Timing"), "queue;dur=");
        expect_text(reply_header(reply, "Server-Timing"), "kernel;dur=");
        assert_string_equal(reply_header(reply, "Matmul-Shape"), "3,5");
        assert_string_equal(reply_header(reply, "Matmul-Dtype"), "f32");
        assert_string_equal(reply_header(reply, "Matmul-Device"), text("%d", device.id));
        assert_string_equal(reply_header(reply, "Matmul-Kernel"), "naive");
        assert_string_equal(reply_header(reply, "X-Request-Id"), "abc-123");
    }
}

TEST(every_type_in_every_body_gives_the_same_bits_in_every_format)
{
    struct daemon *daemon = shared_daemon();
    for (enum type type = 0; type < TYPE_COUNT; type++) {
        struct product product = with_c(type, 3);
        const struct tensor *a = product.a, *b = product.b, *c = product.c;
        const struct tensor *expected = reply_tensor(check_product(daemon, product, "kernel=naive"));
        const struct call calls[] = {
            {.path = "", .body = product_body(product)},
            {.path = "", .body = json("{'a': %s, 'b': %s, 'c': %s}", typed_json(a), typed_json(b), typed_json(c))},
            {.path = text("&m=3&n=5&k=7&dtype=%s", types[type].name), .body = JOIN(a->bytes, b->bytes, c->bytes)},
            {.path = "", .parts = PARTS({"c", npy_encode(c)}, {"b", bytes_of(typed_json(b))}, {"a", npy_encode(a)})},
        };
        for (size_t i = 0; i < COUNT_OF(calls); i++) {
            for (const char *const *format = LIST("json", "base64", "npy", "raw"); *format; format++) {
                struct call call = calls[i];
                call.path = text("/v1/matmul?kernel=naive&format=%s%s", *format, call.path);
                expect_same_tensor(reply_tensor(http_call(daemon, call)), expected);
            }
        }
    }
}

TEST(the_reply_follows_the_body_then_accept_then_format)
{
    struct daemon *daemon = shared_daemon();
    struct product product = with_c(F32, 4);
    struct bytes npy = product_body(product), raw = JOIN(product.a->bytes, product.b->bytes);
    struct bytes a = npy_encode(product.a), b = bytes_of(tensor_json(product.b));
    const char *path = "/v1/matmul";
    expect_type(http_post(daemon, path, npy), "application/x-npy");
    expect_type(http_post(daemon, "/v1/matmul?m=3&n=5&k=7&dtype=f32", raw), "application/octet-stream");
    expect_type(CALL(daemon, .path = path, .parts = PARTS({"a", a}, {"b", b})), "application/x-npy");
    expect_type(CALL(daemon, .path = path, .parts = PARTS({"a", bytes_of(tensor_json(product.a))}, {"b", b})), "json");
    expect_type(CALL(daemon, .path = path, .body = npy, .headers = LIST("Accept: application/json")), "json");
    for (const char *const *type = LIST("application/x-npy", "application/octet-stream"); *type; type++) {
        const char *const *accept = LIST(text("Accept: %s", *type));
        expect_type(CALL(daemon, .path = path, .body = json("{" TWO_BY_TWO "}"), .headers = accept), *type);
        expect_type(CALL(daemon, .path = "/v1/matmul?format=json", .body = npy, .headers = accept), "json");
    }
}

TEST(content_type_is_otherwise_ignored)
{
    struct daemon *daemon = shared_daemon();
    struct product product = with_c(F32, 5);
    for (const char *const *type = LIST("", " text/plain", " application/json", " application/x-npy"); *type; type++) {
        const char *const *headers = LIST(text("Content-Type:%s", *type));
        expect_product(CALL(daemon, .path = "/v1/matmul", .body = product_body(product), .headers = headers), product);
        struct reply reply = CALL(daemon, .path = "/v1/matmul", .body = json("{" TWO_BY_TWO "}"), .headers = headers);
        expect_field(reply, "data", THEIR_PRODUCT);
    }
}

TEST(raw_operands_are_sent_as_stored)
{
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 6;
    struct product product = {.a = tensor_random(F32, SHAPE(7, 3), &seed), .trans_a = "true", .trans_b = "true"};
    product.b = tensor_random(F32, SHAPE(5, 7), &seed);
    struct bytes body = JOIN(product.a->bytes, product.b->bytes);
    struct reply reply =
        expect_product(http_post(daemon, product_path(product, "m=3&n=5&k=7&dtype=f32"), body), product);
    assert_int_equal(reply.body.size, 3 * 5 * 4);
}

TEST(other_multipart_fields_are_options)
{
    struct daemon *daemon = shared_daemon();
    struct product product = with_c(F32, 7);
    const struct part *parts =
        PARTS({"alpha", bytes_of("2.5")}, {"a", npy_encode(product.a)}, {"b", npy_encode(product.b)},
              {"c", npy_encode(product.c)}, {"beta", bytes_of("-1")});
    product = (struct product){product.a, product.b, product.c, .is_scaled = true, .alpha = 2.5, .beta = -1};
    expect_product(CALL(daemon, .path = "/v1/matmul", .parts = parts), product);
}

TEST(multipart_as_other_clients_write_it)
{
    struct bytes body = bytes_of("a preamble\r\n--x y\r\ncontent-disposition: form-data; filename=\"b\"; name=\"a\"\r\n"
                                 "Content-Type: application/json\r\n\r\n[[1,2],[3,4]]\r\n"
                                 "--x y\r\nContent-Disposition: form-data; name=b\r\n\r\n[[5,6],[7,8]]\n\r\n--x y--");
    const char *const *headers = LIST("Content-Type: Multipart/Form-Data; boundary=\"x y\"; charset=utf-8");
    expect_field(CALL(shared_daemon(), .path = "/v1/matmul", .body = body, .headers = headers), "data", THEIR_PRODUCT);
}

TEST(large_bodies_whole_and_chunked)
{
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 8;
    struct product product = product_random(F64, 30, 20, 3001, &seed);
    const struct call calls[] = {
        {.path = "/v1/matmul", .body = product_body(product)},
        {.path = "/v1/matmul", .body = json("{'a': %s, 'b': %s}", tensor_json(product.a), tensor_json(product.b))},
        {.path = "/v1/matmul?m=30&n=20&k=3001&dtype=f64", .body = JOIN(product.a->bytes, product.b->bytes)},
        {.path = "/v1/matmul", .parts = PARTS({"a", npy_encode(product.a)}, {"b", bytes_of(tensor_json(product.b))})},
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        struct call call = calls[i];
        expect_product(http_call(daemon, call), product);
        call.headers = LIST("Transfer-Encoding: chunked");
        expect_product(http_call(daemon, call), product);
    }
}

TEST(a_body_may_arrive_a_byte_at_a_time)
{
    struct daemon *daemon = shared_daemon();
    struct product product = with_c(F32, 9);
    struct bytes body = product_body(product);
    int socket = socket_open(daemon);
    socket_send(socket, bytes_of("POST /v1/matmul HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"));
    for (size_t i = 0; i < body.size; i++)
        assert_true(socket_send(socket, JOIN(bytes_of("1\r\n"), bytes_copy(body.data + i, 1), bytes_of("\r\n"))));
    socket_send(socket, bytes_of("0\r\n\r\n"));
    expect_product(socket_read_reply(socket), product);
    close(socket);
}

TEST(json_operands_in_each_form)
{
    static const char *const forms[] = {
        "{'data': [[1,2],[3,4]]}",
        "{'data': [1,2,3,4], 'shape': [2,2]}",
        "{'shape': [2,2], 'dtype': 'float32', 'data': [[1,2],[3,4]]}",
        "{'base64': 'AQIDBA==', 'shape': [2,2], 'dtype': 'i8'}",
        "{'data': [1,3,2,4], 'shape': [2,2], 'strides': [1,2]}",
        "{'data': [9,4,3,2,1], 'shape': [2,2], 'strides': [-2,-1], 'offset': 4}",
        "{'data': [9,1,2,3,4], 'shape': [2,2], 'offset': 1}",
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        expect_field(post(text("{'a': %s, 'b': [[5,6],[7,8]]}", forms[i])), "data", THEIR_PRODUCT);
    expect_field(post("{" TWO_BY_TWO ", 'c': 100}"), "data", "[[119,122],[143,150]]");
    expect_field(post("{" TWO_BY_TWO ", 'c': null, 'alpha': null, 'dtype': null}"), "data", THEIR_PRODUCT);
    expect_field(post("{'a': [1,2], 'b': [3,4]}"), "data", "11");
}

TEST(a_reply_is_an_operand)
{
    for (const char *const *format = LIST("json", "base64"); *format; format++) {
        struct reply first = post(text("{" TWO_BY_TWO ", 'format': '%s'}", *format));
        expect_field(post(text("{'a': %s, 'b': [[1,0],[0,1]]}", first.body.data)), "data", THEIR_PRODUCT);
    }
    struct reply turn = post("{'a': {'data': [[[0,1]]], 'dtype': 'c64'}, 'b': [[2]]}");
    expect_field(post(text("{'a': %s, 'b': %s}", turn.body.data, turn.body.data)), "shape", "[1,1]");
    expect_all(reply_tensor(post(text("{'a': %s, 'b': %s}", turn.body.data, turn.body.data))), -4);
}

TEST(json_as_people_write_it)
{
    expect_field(post("\xEF\xBB\xBF{" TWO_BY_TWO "}"), "data", THEIR_PRODUCT);
    expect_field(post(" \r\n{\r\n\t'b' : [ [5 , 6],\r\n[7,8] ],\r\n\t'a':[[1,2],[3,4]]\r\n}\r\n"), "data",
                 THEIR_PRODUCT);
    expect_field(post("{'a': [[1.0, 2e0], [30E-1, 0.04e+2]], 'b': [[5,6],[7,8]]}"), "data", THEIR_PRODUCT);
    expect_field(post("{'\\u0061': [[1,2],[3,4]], 'b': [[5,6],[7,8]]}"), "data", THEIR_PRODUCT);
    const char *non_finite = "[['NaN'],['Infinity'],['-Infinity']]";
    expect_field(post("{'a': [[NaN],[Infinity],[-Infinity]], 'b': [[1]]}"), "data", non_finite);
    expect_field(post(text("{'a': %s, 'b': [[1]]}", non_finite)), "data", non_finite);
}

int main(void)
{
    return RUN_TESTS(
        cmocka_unit_test(a_json_reply_describes_the_job), cmocka_unit_test(gflops_follows_from_the_kernels_time),
        cmocka_unit_test(every_reply_format_has_the_headers),
        cmocka_unit_test(every_type_in_every_body_gives_the_same_bits_in_every_format),
        cmocka_unit_test(the_reply_follows_the_body_then_accept_then_format),
        cmocka_unit_test(content_type_is_otherwise_ignored), cmocka_unit_test(raw_operands_are_sent_as_stored),
        cmocka_unit_test(other_multipart_fields_are_options), cmocka_unit_test(multipart_as_other_clients_write_it),
        cmocka_unit_test(large_bodies_whole_and_chunked), cmocka_unit_test(a_body_may_arrive_a_byte_at_a_time),
        cmocka_unit_test(json_operands_in_each_form), cmocka_unit_test(a_reply_is_an_operand),
        cmocka_unit_test(json_as_people_write_it));
}
