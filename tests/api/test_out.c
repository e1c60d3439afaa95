/* Computing from regions and into them. */
#include "api/async.h"
#include "api/peers.h"
#include "api/regions.h"

enum { M = 37, N = 53, K = 29 };

static struct product sample(enum type type)
{
    uint64_t seed = 1;
    struct product product = product_random(type, M, N, K, &seed);
    product.c = tensor_random(type, SHAPE(M, N), &seed);
    return product;
}

static void expect_fills_out(const struct daemon *daemon, struct product product, struct shape shape, const char *query)
{
    struct region *region = region_open(daemon, 1 << 20, "");
    struct tensor *out = region_place(region, tensor_filled(product.a->type, shape, 9));
    struct reply reply =
        expect_status(http_post(daemon, product_path(product, query), region_body(region, product, out)), 200);
    assert_null(reply_field(reply, "data"));
    expect_field(reply, "shape", text("[%s]", shape_list(shape)));
    expect_computed(product, out);
}

TEST(each_route_reads_and_fills_regions)
{
    struct daemon *daemon = shared_daemon();
    struct product product = sample(F32);
    expect_fills_out(daemon, product, SHAPE(M, N), "");
    expect_fills_out(daemon, product, SHAPE(M, N), "verify=true&format=npy");
    expect_fills_out(daemon, sample(BF16), SHAPE(M, N), "");
    expect_fills_out(daemon, (struct product){.a = product.a, .b = product.b, .equation = "ik,kj->ji"}, SHAPE(N, M),
                     "");
    expect_fills_out(daemon, (struct product){.a = product.c, .b = product.c, .is_add = true}, SHAPE(M, N), "");
    uint64_t seed = 2;
    expect_fills_out(daemon, product_random(F32, M, N, 0, &seed), SHAPE(M, N), "");

    struct region *region = region_open(daemon, 1 << 20, "");
    expect_product(http_post(daemon, "/v1/matmul", region_body(region, product, NULL)), product);
    struct product wider = product;
    wider.a = tensor_converted(product.a, F64);
    expect_product(http_post(daemon, "/v1/matmul?dtype=f32", region_body(region, wider, NULL)), product);
}

TEST(out_goes_with_any_body)
{
    struct daemon *daemon = shared_daemon();
    struct product product = sample(F32);
    struct region *region = region_open(daemon, 1 << 20, "");
    struct tensor *out = region_place(region, tensor_zeros(F32, SHAPE(M, N)));
    expect_status(CALL(daemon, .path = "/v1/matmul",
                       .parts = PARTS({"a", json("%s", region_view(region, region_place(region, product.a)))},
                                      {"b", npy_encode(product.b)}, {"c", npy_encode(product.c)},
                                      {"out", json("%s", region_view(region, out))})),
                  200);
    expect_computed(product, out);
    memset(out->bytes.data, 0, out->bytes.size);
    const char *path =
        text("/v1/matmul?async=true&out={%%22region%%22:%%22%s%%22,%%22dtype%%22:%%22f32%%22,%%22shape%%22:[%d,%d]}",
             region->id, M, N);
    expect_field(await_job(daemon, submit_job(daemon, path, product_body(product))), "state", "'done'");
    expect_computed(product, out);
}

TEST(out_may_be_any_view_and_nothing_else_is_written)
{
    struct daemon *daemon = shared_daemon();
    struct product product = sample(F32);
    static const struct {
        int offset, row_stride, column_stride;
    } layouts[] = {{3, N, 1}, {0, 1, M}, {5, 2 * N + 7, 1}, {1, 2 * N, 2}, {M * N + 4, -N, -1}};
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        struct region *region = region_open(daemon, 1 << 20, "");
        struct tensor *room = region_place(region, tensor_filled(F32, SHAPE(3 * M * N), 9)),
                      *result = tensor_zeros(F32, SHAPE(M, N));
        struct bytes out =
            json("{'region': '%s', 'dtype': 'f32', 'shape': [%d, %d], 'offset': %d, 'strides': [%d, %d]}", region->id,
                 M, N, layouts[i].offset, layouts[i].row_stride, layouts[i].column_stride);
        expect_status(CALL(daemon, .path = "/v1/matmul",
                           .parts = PARTS({"a", npy_encode(product.a)}, {"b", npy_encode(product.b)},
                                          {"c", npy_encode(product.c)}, {"out", out})),
                      200);
        for (int at = 0; at < M * N; at++) {
            int place = layouts[i].offset + at / N * layouts[i].row_stride + at % N * layouts[i].column_stride;
            tensor_set(result, at, tensor_get(room, place));
            tensor_set(room, place, 9);
        }
        expect_computed(product, result);
        expect_all(room, 9);
    }
}

static struct reply post_shapeless(const struct region *region, struct product product, const char *fields)
{
    return CALL(shared_daemon(), .path = "/v1/matmul",
                .parts = PARTS({"a", npy_encode(product.a)}, {"b", npy_encode(product.b)}, {"c", npy_encode(product.c)},
                               {"out", json("{'region': '%s'%s}", region->id, fields)}));
}

TEST(an_out_with_no_shape_takes_any_result_that_fits)
{
    static const enum type result_types[] = {F32, F64, C128, I32};
    for (size_t i = 0; i < COUNT_OF(result_types); i++) {
        struct product product = sample(result_types[i]);
        struct region *region = region_open(shared_daemon(), product.c->bytes.size, "");
        struct tensor *out = region_place(region, tensor_filled(result_types[i], SHAPE(M, N), 9));
        struct reply reply = post_shapeless(region, product, ", 'offset_bytes': 16");
        expect_error(reply, 413, "too_large", "(37, 53)");
        assert_int_equal(reply_number(reply, "needed_bytes"), region->size_bytes + 16);
        expect_all(out, 9);
        expect_field(expect_status(post_shapeless(region, product, ""), 200), "shape", "[37,53]");
        expect_computed(product, out);
    }
}

TEST(an_out_with_no_shape_begins_at_its_offset_beyond_any_operand)
{
    struct product product = sample(F32);
    struct region *region = region_open(shared_daemon(), 1 << 20, "");
    const char *a = region_view(region, region_place(region, product.a));
    struct tensor *out = region_place(region, tensor_zeros(F32, SHAPE(M, N)));
    struct part parts[] = {
        {"a", json("%s", a)},
        {"b", npy_encode(product.b)},
        {"c", npy_encode(product.c)},
        {"out", json("{'region': '%s', 'offset_bytes': %td}", region->id, out->bytes.data - region->data)},
        {0}};
    expect_field(CALL(shared_daemon(), .path = "/v1/matmul", .parts = parts), "dtype", "'f32'");
    expect_computed(product, out);
    parts[3].contents = json("{'region': '%s'}", region->id);
    expect_error(CALL(shared_daemon(), .path = "/v1/matmul", .parts = parts), 400, "bad_request", "overlaps a");
    expect_error(post_shapeless(region, product, ", 'offset_bytes': 2"), 400, "bad_request", "multiple of 4");
    expect_error(post_shapeless(region, product, ", 'offset_bytes': -4"), 400, "bad_request", "from 0 up");
    expect_error(post_shapeless(region, product, ", 'offset_bytes': 9223372036854775804"), 413, "too_large",
                 "out needs");
    expect_error(post_shapeless(region, product, ", 'dtype': 'f32'"), 400, "bad_request", "no shape");
}

TEST(out_may_be_c_even_when_the_job_runs_twice)
{
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 3;
    struct product product = product_random(F32, 1100, 1200, 1024, &seed);
    product.c = tensor_random(F32, SHAPE(1100, 1200), &seed);
    product.sample_count = 500;
    /* Matrix units cannot take a row of so wide a range, so a device that has them begins again. */
    for (int k = 0; k < 1024; k++)
        tensor_set((struct tensor *)product.b, k * 1200 + 7, k % 2 ? 1e-30 : 1e6);
    tensor_set((struct tensor *)product.a, 5, 1e-38);
    struct region *region = region_open(daemon, 16 << 20, "");
    struct tensor *c = region_place(region, product.c);
    expect_status(
        http_post(daemon, "/v1/matmul",
                  json("{'a': %s, 'b': %s, 'c': %s, 'out': %s}", region_view(region, region_place(region, product.a)),
                       region_view(region, region_place(region, product.b)), region_view(region, c),
                       region_view(region, c))),
        200);
    expect_computed(product, c);
}

static struct reply post_views(const struct region *region, const char *query, const char *c, const char *out)
{
    const char *start = text("'region': '%s', 'dtype': 'f32', 'shape': [4, 4]", region->id);
    return http_post(shared_daemon(), text("/v1/matmul?%s", query),
                     json("{'a': {%s, 'strides': [8, 1]}, 'b': {%s, 'offset': 100}, 'c': {%s, %s}, 'out': {%s, %s}}",
                          start, start, start, c, start, out));
}

TEST(overlaps_and_misfits_are_refused)
{
    struct daemon *daemon = shared_daemon();
    struct region *region = region_open(daemon, 1024, "");
    const char *c = "'offset': 200";
    expect_status(post_views(region, "", c, "'offset': 4, 'strides': [8, 1]"), 200);
    expect_error(post_views(region, "", c, "'offset': 3, 'strides': [8, 1]"), 400, "bad_request", "overlaps a");
    expect_error(post_views(region, "", c, "'offset': 100"), 400, "bad_request", "overlaps b");
    expect_error(post_views(region, "", c, "'offset': 200, 'strides': [1, 4]"), 400, "bad_request", "overlaps c");
    expect_error(post_views(region, "", c, "'offset': 150, 'strides': [3, 1]"), 400, "bad_request", "itself");
    expect_error(post_views(region, "", c, "'offset': 241"), 400, "bad_request", "outside");
    expect_status(post_views(region, "", c, "'offset': 240"), 200);
    expect_error(post_views(region, "top_k=4", c, "'offset': 240"), 400, "bad_request", "indices");

    const char *const refusals[][3] = {
        {text("{'region': '%s', 'dtype': 'f32', 'shape': [2]}", region->id), "shape_mismatch", "(2,)"},
        {text("{'region': '%s', 'dtype': 'i32', 'shape': [1]}", region->id), "bad_request", "i32"},
        {text("{'region': '%s', 'shape': [1]}", region->id), "bad_request", "dtype"},
        {text("{'region': '%s', 'dtype': 'f32', 'shape': [1], 'data': [1]}", region->id), "bad_request", "exactly one"},
        {"{'region': 5, 'dtype': 'f32', 'shape': [1]}", "bad_request", "string"},
        {"[0]", "bad_request", "region"},
        {"'w'", "bad_request", "region"},
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        expect_error(
            http_post(daemon, "/v1/add", json("{'a': [1], 'b': [2], 'dtype': 'f32', 'out': %s}", refusals[i][0])), 400,
            refusals[i][1], refusals[i][2]);
}

TEST(a_stored_matrix_never_aliases_a_region)
{
    struct daemon *daemon = shared_daemon();
    struct product product = sample(F32);
    struct region *whole = region_open(daemon, product.a->bytes.size, ""), *region = region_open(daemon, 1 << 20, "");
    expect_status(http_put(daemon, "/v1/matrices/a", json("%s", region_view(whole, region_place(whole, product.a)))),
                  201);
    struct tensor *out = region_place(region, tensor_zeros(F32, SHAPE(M, N)));
    expect_status(http_post(daemon, "/v1/matmul?store=kept&ttl_s=60", region_body(region, product, out)), 200);
    expect_computed(product, out);
    memset(whole->data, 0, whole->size_bytes);
    memset(region->data, 0, region->size_bytes);
    expect_same_tensor(reply_tensor(http_get(daemon, "/v1/matrices/a")), product.a);
    expect_product(http_get(daemon, "/v1/matrices/kept"), product);
}

static void expect_no_later_write(const struct daemon *daemon, struct region *region)
{
    memset(region->data, 0x55, region->size_bytes);
    /* This one's turn comes only after whatever the device was doing. */
    check_product(daemon, sample(F32), "");
    await_idle(daemon);
    sleep_ms(200);
    assert_memory_equal(region->data, memset(arena_allocate(region->size_bytes), 0x55, region->size_bytes),
                        region->size_bytes);
}

TEST(nothing_is_written_after_a_timeout_or_a_cancellation)
{
    struct daemon *daemon = DAEMON(.flags = LIST(ENDLESS_FLAGS));
    struct region *region = region_open(daemon, 4 << 20, "");
    struct bytes body = JOIN(json("{'out': {'region': '%s', 'dtype': 'f32', 'shape': [1024, 1024]},", region->id),
                             bytes_of(endless_body(daemon).data + 1));
    const char *job = submit_job(daemon, "/v1/matmul?async=true", body);
    WAIT_UNTIL(strcmp(state_of_job(daemon, job), "running") == 0);
    expect_status(http_delete(daemon, job), 204);
    expect_field(await_job(daemon, job), "state", "'cancelled'");
    expect_no_later_write(daemon, region);
    expect_error(http_post(daemon, "/v1/matmul?timeout_ms=30", body), 504, "timeout", "");
    expect_no_later_write(daemon, region);
}

TEST(a_dry_run_describes_the_result_and_runs_nothing)
{
    struct daemon *daemon = shared_daemon();
    int64_t jobs_done = daemon_status(daemon, "jobs_done");
    struct reply reply = http_post(daemon, "/v1/matmul?dry_run=true&store=dry", product_body(sample(BF16)));
    expect_field(expect_field(expect_field(reply, "shape", "[37,53]"), "dtype", "'bf16'"), "has_indices", "false");
    reply = http_post(daemon, "/v1/add?dry_run=true&top_k=2", json("{'a': [[1, 2, 3]], 'b': 1}"));
    expect_field(expect_field(reply, "shape", "[1,2]"), "has_indices", "true");
    expect_error(http_post(daemon, "/v1/matmul?dry_run=true", json("{'a': [1, 2], 'b': [1]}")), 400, "shape_mismatch",
                 "");
    expect_status(http_get(daemon, "/v1/matrices/dry"), 404);
    assert_int_equal(daemon_status(daemon, "jobs_done"), jobs_done);
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(each_route_reads_and_fills_regions), cmocka_unit_test(out_goes_with_any_body),
                     cmocka_unit_test(out_may_be_any_view_and_nothing_else_is_written),
                     cmocka_unit_test(an_out_with_no_shape_takes_any_result_that_fits),
                     cmocka_unit_test(an_out_with_no_shape_begins_at_its_offset_beyond_any_operand),
                     cmocka_unit_test(out_may_be_c_even_when_the_job_runs_twice),
                     cmocka_unit_test(overlaps_and_misfits_are_refused),
                     cmocka_unit_test(a_stored_matrix_never_aliases_a_region),
                     cmocka_unit_test(nothing_is_written_after_a_timeout_or_a_cancellation),
                     cmocka_unit_test(a_dry_run_describes_the_result_and_runs_nothing));
}
