/* Stored matrices in memory: the routes, names as operands, temporaries and the store's limit. */
#include "api/async.h"
#include "api/families.h"

static struct reply put(const char *name, const char *operand)
{
    return http_put(shared_daemon(), text("/v1/matrices/%s", name), json("%s", operand));
}

static struct reply fetch(const char *name)
{
    return http_get(shared_daemon(), text("/v1/matrices/%s?format=json", name));
}

static struct reply post(const char *query, const char *body)
{
    return http_post(shared_daemon(), text("/v1/matmul?%s", query), json("%s", body));
}

TEST(put_get_list_replace_delete)
{
    struct daemon *daemon = DAEMON(0);
    uint64_t seed = 1;
    const struct tensor *first = tensor_random(F32, SHAPE(3, 5), &seed), *second = tensor_random(I64, SHAPE(2), &seed);
    const char *path = "/v1/matrices/w";
    expect_field(http_get(daemon, "/v1/matrices"), "matrices", "[]");
    expect_status(http_put(daemon, path, npy_encode(first)), 201);
    assert_string_equal(reply_header(http_get(daemon, path), "Content-Type"), "application/x-npy");
    assert_non_null(CALL(daemon, .path = path, .headers = LIST("Accept: application/json")).json);
    for (const char *const *format = LIST("npy", "json", "base64", "raw"); *format; format++)
        expect_same_tensor(reply_tensor(http_get(daemon, text("%s?format=%s", path, *format))), first);
    struct reply list = http_get(daemon, "/v1/matrices");
    assert_string_equal(reply_string(list, "matrices.0.name"), "w");
    expect_field(expect_field(expect_field(list, "shape", "[3,5]"), "dtype", "'f32'"), "bytes", "60");

    expect_status(http_put(daemon, path, npy_encode(second)), 200);
    expect_status(http_put(daemon, path, json("[[1],[2,3]]")), 400);
    expect_same_tensor(reply_tensor(http_get(daemon, path)), second);
    expect_status(http_delete(daemon, path), 204);
    expect_error(http_get(daemon, path), 404, "not_found", "w");
    expect_error(http_delete(daemon, path), 404, "not_found", "w");
}

TEST(put_takes_any_json_operand_and_converts)
{
    expect_status(put("plain", "[[1,2],[3,4]]"), 201);
    expect_field(fetch("plain"), "dtype", "'f64'");
    expect_status(put("half?dtype=f16", "[2049]"), 201);
    expect_field(expect_field(fetch("half"), "dtype", "'f16'"), "data", "[2048]");
    expect_status(put("turned", "{'name': 'plain', 'shape': [2,2], 'strides': [1,2]}"), 201);
    expect_field(fetch("turned"), "data", "[[1,3],[2,4]]");
    expect_status(put("copy", "'plain'"), 201);
    expect_status(http_delete(shared_daemon(), "/v1/matrices/plain"), 204);
    expect_field(fetch("copy"), "data", "[[1,2],[3,4]]");
    expect_error(put("whole?dtype=i32", "[1.5]"), 400, "bad_request", "1.5");
}

TEST(names)
{
    shared_daemon();
    for (const char *const *name = LIST("_", "Layer-1.weights_2", "nan", text("n%0127d", 0)); *name; name++)
        expect_status(put(*name, "[1]"), 201);
    for (const char *const *name = LIST("1st", ".hidden", "a%20b", "NaN", "Infinity", "%C3%A9", text("n%0128d", 0));
         *name; name++) {
        expect_error(put(*name, "[1]"), 400, "bad_request", "name");
        expect_status(post(text("store=%s", *name), "{'a': [1], 'b': [1]}"), 400);
    }
    for (const char *const *name = LIST("..%2Fup", "a/b", "cut%00off"); *name; name++)
        assert_in_set(put(*name, "[1]").status, ((uintmax_t[]){400, 404}), 2);
    expect_status(fetch("cut"), 404);
}

TEST(a_name_stands_for_an_operand_in_every_body)
{
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 2;
    struct product product = product_random(F32, 3, 5, 7, &seed);
    product.c = tensor_random(F32, SHAPE(3, 5), &seed);
    struct bytes a = npy_encode(product.a), b = npy_encode(product.b), c = npy_encode(product.c);
    expect_status(http_put(daemon, "/v1/matrices/x", a), 201);
    expect_status(http_put(daemon, "/v1/matrices/y", b), 201);
    expect_status(http_put(daemon, "/v1/matrices/z", c), 201);
    expect_product(post("", "{'a': 'x', 'b': {'name': 'y'}, 'c': 'z'}"), product);
    expect_product(post("b=y", text("{'a': %s, 'c': 'z'}", tensor_json(product.a))), product);
    expect_product(http_post(daemon, "/v1/matmul?b=y", JOIN(a, c)), product);
    expect_product(http_post(daemon, "/v1/matmul?a=x&c=z", b), product);
    expect_product(http_post(daemon, "/v1/matmul?b=y&m=3&n=5&k=7&dtype=f32", JOIN(product.a->bytes, product.c->bytes)),
                   product);
    expect_product(
        CALL(daemon, .path = "/v1/matmul", .parts = PARTS({"a", a}, {"b", bytes_of("y")}, {"c", json("'z'")})),
        product);
    struct reply bodiless = expect_product(post("a=x&b=y&c=z", ""), product);
    assert_non_null(bodiless.json);
    expect_error(post("a=x", "{'a': 'y', 'b': 'y'}"), 400, "bad_request", "a");
}

/* Devices keep packed copies: each use must get the copy of this version, this view and this type. */
TEST(a_device_never_uses_the_wrong_copy)
{
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 3;
    for (int version = 0; version < 3; version++) {
        enum type type = version == 2 && !daemon_device(daemon).is_cpu ? F16 : F32;
        const struct tensor *w = tensor_random(type, SHAPE(136, 136), &seed);
        expect_status(http_put(daemon, "/v1/matrices/weights", npy_encode(w)), version ? 200 : 201);
        FOR_EACH_FAMILY (family, daemon) {
            for (int use = 0; use < 12; use++) {
                const struct tensor *x = tensor_random(type, use % 3 ? SHAPE(136, 136) : SHAPE(136), &seed);
                struct product product = {use & 4 ? w : x, use & 4 ? x : w, .sample_count = 2000};
                *(use & 4 ? &product.trans_a : &product.trans_b) = use & 2 ? "true" : NULL;
                const char *query = text("%s=weights&kernel=%s", use & 4 ? "a" : "b", family);
                struct reply reply = http_post(daemon, product_path(product, query), npy_encode(x));
                if (!family_declined(reply, family, type))
                    expect_product(reply, product);
            }
        }
        struct product widened = {.a = tensor_random(F64, SHAPE(5, 136), &seed), .b = tensor_converted(w, F64)};
        expect_product(http_post(daemon, "/v1/matmul?b=weights", npy_encode(widened.a)), widened);
    }
}

TEST(a_result_can_be_stored_and_used_again)
{
    struct reply reply = post("store=power", "{'a': [[1,1],[1,0]], 'b': [[1,1],[1,0]]}");
    expect_field(reply, "name", "'power'");
    assert_null(reply_field(reply, "data"));
    expect_status(post("store=power", text("{'a': %s, 'b': 'power'}", reply.body.data)), 200);
    expect_field(post("store=power&format=json&a=power&b=power", ""), "data", "[[34,21],[21,13]]");
    expect_field(fetch("power"), "data", "[[34,21],[21,13]]");
    expect_field(post("", "{'a': 'power', 'b': [[1,0],[0,1]], 'c': 'power'}"), "data", "[[68,42],[42,26]]");
    expect_field(fetch("power"), "data", "[[34,21],[21,13]]");
}

static bool is_listed(const char *name)
{
    return strstr(http_get(shared_daemon(), "/v1/matrices").body.data, text("\"%s\"", name)) != NULL;
}

TEST(a_temporary_lasts_while_it_is_used)
{
    expect_status(post("store=brief_result&ttl_s=0.2", "{'a': [1], 'b': [1]}"), 200);
    expect_status(put("lasting", "[1]"), 201);
    expect_status(put("used?ttl_s=3", "[1]"), 201);
    expect_status(put("unused?ttl_s=3", "[1]"), 201);
    WAIT_UNTIL(expect_status(post("a=used&b=used", ""), 200).status && !is_listed("unused"));
    assert_true(is_listed("used") && is_listed("lasting"));
    expect_error(fetch("unused"), 404, "not_found", "unused");
    expect_error(fetch("brief_result"), 404, "not_found", "brief_result");
}

TEST(a_full_store_refuses_and_evicts_nothing)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--store-memory", "1M"));
    const struct tensor *half = tensor_filled(F32, SHAPE(256, 512), 7);
    expect_status(http_put(daemon, "/v1/matrices/one", npy_encode(half)), 201);
    expect_status(http_put(daemon, "/v1/matrices/two", npy_encode(half)), 201);
    expect_error(http_put(daemon, "/v1/matrices/three", json("[1]")), 507, "store_full", "store_memory");
    expect_error(http_post(daemon, "/v1/matmul?store=three", json("{'a': [1], 'b': [1]}")), 507, "store_full", "");
    expect_error(http_put(daemon, "/v1/matrices/one?dtype=f64", npy_encode(half)), 507, "store_full", "");
    expect_same_tensor(reply_tensor(http_get(daemon, "/v1/matrices/one")), half);
    expect_status(http_put(daemon, "/v1/matrices/two", npy_encode(half)), 200);
    expect_status(http_delete(daemon, "/v1/matrices/two"), 204);
    expect_status(http_put(daemon, "/v1/matrices/three", npy_encode(half)), 201);
}

TEST(device_copies_give_way_with_nothing_lost)
{
    enum { MATRICES = 12 };
    struct daemon *daemon = DAEMON(.flags = LIST("--device-memory", "16M", "--memory", "24M"));
    uint64_t seed = 4;
    struct product products[MATRICES];
    for (int i = 0; i < MATRICES; i++) {
        products[i] = product_random(F32, 48, 1024, 512, &seed);
        products[i].sample_count = 500;
        expect_status(http_put(daemon, text("/v1/matrices/w%d", i), npy_encode(products[i].b)), 201);
    }
    for (int use = 0; use < 3 * MATRICES; use++) {
        struct product product = products[use % MATRICES];
        expect_product(http_post(daemon, text("/v1/matmul?b=w%d", use % MATRICES), npy_encode(product.a)), product);
    }
}

TEST(old_versions_that_jobs_hold_count_against_memory)
{
    struct daemon *daemon = DAEMON(.flags = LIST(ENDLESS_FLAGS, "--memory", "15M"));
    struct bytes matrix = npy_encode(tensor_zeros(F32, SHAPE(2 << 20)));
    expect_status(http_put(daemon, "/v1/matrices/w", matrix), 201);
    const char *job = submit_job(daemon, "/v1/matmul?async=true&kernel=naive",
                                 json("{'a': {'name': 'w', 'shape': [16, 100000000], 'strides': [1, 0]},"
                                      " 'b': {'name': 'w', 'shape': [100000000, 16], 'strides': [0, 1]}}"));
    expect_status(http_put(daemon, "/v1/matrices/w", matrix), 200);
    expect_error(http_put(daemon, "/v1/matrices/w", matrix), 429, "overloaded", "memory");
    http_delete(daemon, job);
    WAIT_UNTIL(daemon_status(daemon, "memory_bytes") < 1 << 20);
    expect_status(http_put(daemon, "/v1/matrices/w", matrix), 200);
}

TEST(a_job_keeps_the_version_that_it_was_given)
{
    struct daemon *daemon = DAEMON(.flags = LIST(ENDLESS_FLAGS));
    uint64_t seed = 5;
    struct product product = product_random(F32, 400, 400, 400, &seed);
    product.sample_count = 2000;
    expect_status(http_put(daemon, "/v1/matrices/w", npy_encode(product.b)), 201);
    const char *blocker = start_endless_job(daemon, "");
    const char *job = submit_job(daemon, "/v1/matmul?b=w&async=true&kernel=naive", npy_encode(product.a));
    expect_status(http_put(daemon, "/v1/matrices/w", npy_encode(tensor_zeros(F32, SHAPE(400, 400)))), 200);
    expect_status(http_delete(daemon, "/v1/matrices/w"), 204);
    http_delete(daemon, blocker);
    await_job(daemon, job);
    expect_product(http_get(daemon, text("%s/result", job)), product);
}

TEST(the_target_of_an_unfinished_job_cannot_be_named)
{
    struct daemon *daemon = DAEMON(.flags = LIST(ENDLESS_FLAGS));
    expect_status(http_put(daemon, "/v1/matrices/out", json("[3]")), 201);
    const char *job = start_endless_job(daemon, "&store=out");
    expect_error(http_post(daemon, "/v1/matmul?a=out&b=out", json("{}")), 409, "not_finished", "out");
    expect_error(http_get(daemon, "/v1/matrices/out"), 409, "not_finished", "out");
    http_delete(daemon, job);
    expect_field(await_job(daemon, job), "state", "'cancelled'");
    expect_field(http_post(daemon, "/v1/matmul?a=out&b=out", json("{}")), "data", "9");
}

int main(void)
{
    return RUN_TESTS(
        cmocka_unit_test(put_get_list_replace_delete), cmocka_unit_test(put_takes_any_json_operand_and_converts),
        cmocka_unit_test(names), cmocka_unit_test(a_name_stands_for_an_operand_in_every_body),
        cmocka_unit_test(a_device_never_uses_the_wrong_copy), cmocka_unit_test(a_result_can_be_stored_and_used_again),
        cmocka_unit_test(a_temporary_lasts_while_it_is_used), cmocka_unit_test(a_full_store_refuses_and_evicts_nothing),
        cmocka_unit_test(device_copies_give_way_with_nothing_lost),
        cmocka_unit_test(old_versions_that_jobs_hold_count_against_memory),
        cmocka_unit_test(a_job_keeps_the_version_that_it_was_given),
        cmocka_unit_test(the_target_of_an_unfinished_job_cannot_be_named));
}
