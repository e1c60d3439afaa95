/* libmatmul against a real daemon. */
#include <stdlib.h>

#include "api/async.h"
#include "api/peers.h"
#include "client/impostor.h"
#include "client/library.h"
#include "client/shell.h"

static void expect_result(const struct matmul_reply *reply, struct product product)
{
    const char *mismatch = product_mismatch(product, tensor_of(reply->result));
    if (mismatch)
        fail_with("%s", mismatch);
}

static struct matmul_reply *computed(struct matmul_client *client, struct matmul_call call)
{
    struct matmul_reply *reply = new_reply();
    expect_ok(client, matmul_compute(client, &call, reply));
    return reply;
}

static struct product small_product(void)
{
    static uint64_t seed = 1;
    return product_random(F32, 3, 5, 7, &seed);
}

static bool try_small_product(struct matmul_client *client)
{
    struct product product = small_product();
    struct matmul_call call = call_of(product, NULL);
    struct matmul_reply *reply = new_reply();
    if (!matmul_compute(client, &call, reply)) {
        assert_null(reply->body);
        return false;
    }
    expect_result(reply, product);
    return true;
}

TEST(steps_and_long_einsums)
{
    struct matmul_client *client = client_of(shared_daemon()->url, NULL);
    const int32_t w[2][2] = {{1, 2}, {3, 4}}, x[2] = {5, 6}, right[2] = {125, 182};
    const struct matmul_array w_array = {MATMUL_I32, 2, {2, 2}, w}, x_array = {MATMUL_I32, 1, {2}, x};
    const struct matmul_operand operands[] = {{.array = &x_array}, {.array = &w_array}, {.array = &w_array}};
    const struct matmul_input inputs[] = {{"device", operands[0]}, {"w", operands[1]}};
    const struct matmul_einsum einsum = {"i,ij,jk", operands, 3, NULL};
    struct matmul_steps steps = {
        json("[{'op': 'matmul', 'a': 'device', 'b': 'w', 'as': 'h'}, {'op': 'matmul', 'a': 'h', 'b': 'w'}]").data,
        inputs, 2, NULL};
    struct matmul_reply *replies[] = {new_reply(), new_reply(), new_reply(), new_reply()};
    int32_t out[2];
    expect_ok(client, matmul_compute_einsum(client, &einsum, NULL, replies[0]));
    expect_ok(client,
              matmul_compute_steps(client, &steps, &(struct matmul_array){MATMUL_I32, 1, {2}, out}, replies[1]));
    char ids[2][MATMUL_JOB_ID_BYTES];
    expect_ok(client,
              matmul_job_submit_einsum(client, &einsum, ids[0]) && matmul_job_submit_steps(client, &steps, ids[1]));
    for (int i = 0; i < 2; i++)
        expect_ok(client, matmul_job_wait(client, ids[i], PATIENCE_MS, &(enum matmul_job_state){0}) &&
                              matmul_job_result(client, ids[i], replies[2 + i]));
    for (int i = 0; i < 4; i++)
        assert_memory_equal(replies[i]->result.data, right, sizeof right);
    assert_ptr_equal(replies[1]->result.data, out);

    steps.input_count = 1;
    expect_failure(client, matmul_compute_steps(client, &steps, NULL, new_reply()), 404, "not_found", "steps[0]: b");
    steps.inputs = NULL;
    expect_failure(client, matmul_compute_steps(client, &steps, NULL, new_reply()), 0, "usage", "input_count");
}

TEST(products_sums_and_contractions)
{
    struct matmul_client *client = client_of(shared_daemon()->url, NULL);
    uint64_t seed = 2;
    struct product product = product_random(F32, 300, 40, 1100, &seed);
    product.c = tensor_random(F32, SHAPE(40), &seed);
    product.is_scaled = true, product.alpha = 1e+2, product.beta = -0.5, product.sample_count = 500;
    const struct matmul_reply *reply = computed(client, call_of(product, LIST("alpha=1e+2", "beta=-0.5")));
    expect_result(reply, product);
    assert_true(*reply->kernel && reply->kernel_ms > 0 && reply->total_ms > reply->kernel_ms);

    product = (struct product){tensor_random(F32, SHAPE(3, 5), &seed), tensor_random(F32, SCALAR_SHAPE, &seed),
                               .is_add = true};
    expect_result(computed(client, call_of(product, NULL)), product);
    product = small_product();
    product.equation = "ij,jk->ki";
    expect_result(computed(client, call_of(product, LIST("equation=ij,jk->ki"))), product);
    product = product_random(F32, 0, 5, 7, &seed);
    expect_result(computed(client, call_of(product, NULL)), product);
}

TEST(every_type_is_stored_and_fetched_unchanged)
{
    struct matmul_client *client = client_of(shared_daemon()->url, NULL);
    uint64_t seed = 3;
    for (enum type type = F16; type < TYPE_COUNT; type++) {
        const struct tensor *tensor = tensor_random(type, SHAPE(2, 1, 3, 1, 1, 2, 1, 5), &seed);
        struct matmul_operand operand = operand_of(tensor);
        struct matmul_reply *reply = new_reply();
        expect_ok(client, matmul_put(client, "w.0", &operand, NULL) && matmul_get(client, "w.0", NULL, reply));
        expect_same_tensor(tensor_of(reply->result), tensor);
    }
    expect_ok(client, matmul_delete(client, "w.0"));
    expect_failure(client, matmul_delete(client, "w.0"), 404, "not_found", "w.0");
}

TEST(stored_operands_and_results)
{
    struct matmul_client *client = client_of(shared_daemon()->url, NULL);
    struct product product = small_product();
    struct matmul_call call = call_of(product, LIST("store=y"));
    expect_ok(client, matmul_put(client, "w", &call.b, NULL));
    call.b = (struct matmul_operand){.name = "w"};
    assert_null(computed(client, call)->result.data);
    struct matmul_reply *reply = new_reply(), *listing = new_reply();
    expect_ok(client, matmul_get(client, "y", NULL, reply) && matmul_list_matrices(client, listing));
    expect_result(reply, product);
    expect_text(listing->body, "\"y\"");
}

TEST(top_k_gives_aligned_indices)
{
    struct matmul_client *client = client_of(shared_daemon()->url, NULL);
    struct matmul_call call = call_of(small_product(), NULL);
    const struct tensor *whole = tensor_of(computed(client, call)->result);
    call.options = LIST("top_k=1");
    const struct matmul_reply *reply = computed(client, call);
    const struct tensor *values = tensor_of(reply->result), *indices = tensor_of(reply->indices);
    assert_int_equal(indices->count, 3);
    for (int64_t row = 0; row < 3; row++)
        assert_true(tensor_get(values, row) == tensor_get(whole, 5 * row + (int64_t)tensor_get(indices, row)));
}

TEST(a_job_runs_and_another_is_cancelled)
{
    struct daemon *daemon = DAEMON(.flags = LIST(ENDLESS_FLAGS));
    struct matmul_client *client = client_of(daemon->url, NULL);
    struct product product = small_product();
    struct matmul_call call = call_of(product, NULL);
    struct matmul_reply *reply = new_reply();
    char id[MATMUL_JOB_ID_BYTES];
    enum matmul_job_state job_state = MATMUL_QUEUED;
    expect_ok(client, matmul_job_submit(client, &call, id) && matmul_job_wait(client, id, PATIENCE_MS, &job_state) &&
                          matmul_job_result(client, id, reply) && matmul_job_delete(client, id));
    assert_int_equal(job_state, MATMUL_DONE);
    expect_result(reply, product);
    expect_failure(client, matmul_job_result(client, id, new_reply()), 404, "not_found", id);

    const char *endless = strrchr(start_endless_job(daemon, ""), '/') + 1;
    expect_failure(client, matmul_job_result(client, endless, new_reply()), 409, "not_finished", "running");
    expect_ok(client, matmul_job_delete(client, endless) && matmul_job_wait(client, endless, PATIENCE_MS, &job_state));
    assert_int_equal(job_state, MATMUL_CANCELLED);
}

TEST(one_connection_serves_every_call)
{
    struct daemon *daemon = shared_daemon();
    struct matmul_client *client = client_of(daemon->url, NULL);
    struct matmul_operand matrix = operand_of(small_product().a);
    expect_ok(client, matmul_put(client, "first", &matrix, NULL) && try_small_product(client));
    expect_failure(client, matmul_delete(client, "absent"), 404, "not_found", "absent");
    expect_ok(client, matmul_list_devices(client, new_reply()) && matmul_get(client, "first", NULL, new_reply()));
    daemon_wait_log(daemon, "method=GET path=/v1/matrices/first");
    struct shell shell = shell_for(daemon);
    shell_save(shell, "log", bytes_of(daemon_log(daemon)));
    const char *peers = shell_expect(shell, "grep -A4 'PUT.*/first' log | grep -o 'peer=[^ ]*' | uniq -c").data;
    assert_int_equal(atoi(peers), 5);
}

TEST(a_connection_that_the_daemon_closed_is_replaced)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--idle-timeout-s", "0.1"));
    struct matmul_client *client = client_of(daemon->url, NULL);
    expect_ok(client, try_small_product(client));
    WAIT_UNTIL(daemon_metric(daemon, "matmuld_http_connections") == 1);
    expect_ok(client, try_small_product(client));
}

/* The test's own connection and `peer` are all that the daemon allows. */
struct crowd {
    struct daemon *daemon;
    int *peer;
};

static bool leave_after_a_refusal(void *context, int64_t sent, int64_t send_total, int64_t received,
                                  int64_t receive_total)
{
    (void)sent, (void)send_total, (void)received, (void)receive_total;
    struct crowd *crowd = context;
    if (strstr(daemon_log(crowd->daemon), "path=/v1/matmul status=429"))
        peer_close(crowd->peer);
    return true;
}

TEST(a_busy_daemon_is_asked_again_after_retry_after)
{
    struct crowd crowd = {.daemon = DAEMON(.flags = LIST("--max-connections", "2"))};
    crowd.peer = peer_sending(crowd.daemon, request_head("GET", "/healthz", 0, ""));
    expect_status(socket_read_reply(*crowd.peer), 200);
    struct matmul_client *client = client_of(crowd.daemon->url, NULL);
    matmul_set_retry_s(client, 0);
    expect_failure(client, matmul_list_devices(client, new_reply()), 429, "overloaded", "max_connections");

    matmul_set_retry_s(client, 1.5);
    double began_ms = now_ms();
    expect_failure(client, matmul_list_devices(client, new_reply()), 429, "overloaded", "max_connections");
    assert_true(now_ms() - began_ms >= 1000);

    matmul_set_retry_s(client, PATIENCE_MS / 1e3);
    matmul_set_progress(client, leave_after_a_refusal, &crowd);
    expect_ok(client, try_small_product(client));
    expect_text(daemon_log(crowd.daemon), "path=/v1/matmul status=429");
}

static bool stop_once_sending(void *context, int64_t sent, int64_t send_total, int64_t received, int64_t receive_total)
{
    (void)received, (void)receive_total;
    *(int64_t *)context = send_total;
    return sent == 0;
}

TEST(progress_can_abort_a_call)
{
    struct matmul_client *client = client_of(shared_daemon()->url, NULL);
    struct matmul_operand matrix = operand_of(tensor_zeros(F32, SHAPE(2048, 2048)));
    int64_t total_bytes = 0;
    matmul_set_progress(client, stop_once_sending, &total_bytes);
    expect_failure(client, matmul_put(client, "aborted", &matrix, NULL), 0, "aborted", "progress");
    assert_in_range(total_bytes, 16 << 20, (16 << 20) + 1024);
    matmul_set_progress(client, NULL, NULL);
    expect_failure(client, matmul_delete(client, "aborted"), 404, "not_found", "aborted");
}

TEST(refusals_come_in_the_daemons_words)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--max-body", "1M", "--shared-memory=false"));
    struct matmul_client *client = client_of(daemon->url, NULL);
    struct product product = {.a = small_product().a, .b = small_product().a};
    struct matmul_call call = call_of(product, NULL);
    expect_failure(client, matmul_compute(client, &call, new_reply()), 400, "shape_mismatch",
                   reply_string(http_post(daemon, "/v1/matmul", product_body(product)), "detail"));
    call = call_of(small_product(), LIST("kernel=a&b #c"));
    expect_failure(client, matmul_compute(client, &call, new_reply()), 400, "bad_request", "a&b #c");
    call.a = operand_of(tensor_zeros(F32, SHAPE(1 << 20, 7))), call.options = NULL;
    expect_failure(client, matmul_compute(client, &call, new_reply()), 413, "too_large", "max_body");
    expect_failure(client, matmul_delete(client, "x?y z"), 400, "bad_request", "x?y z");
    expect_ok(client, try_small_product(client));
}

TEST(misuse_is_named_before_anything_is_sent)
{
    struct matmul_client *client = client_of(impostor_refusing(), NULL);
    const float one = 1;
    const struct matmul_array bad[] = {
        {0, 1, {1}, &one},
        {MATMUL_F32, 9, {1}, &one},
        {MATMUL_F32, 1, {-1}, &one},
        {MATMUL_F32, 1, {1}, NULL},
        {MATMUL_F32, 2, {INT64_MAX, 8}, &one},
    };
    struct matmul_call call = call_of(small_product(), NULL);
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        call.b.array = &bad[i];
        expect_failure(client, matmul_compute(client, &call, new_reply()), 0, "usage", "b needs");
    }
    call.a.name = "w";
    expect_failure(client, matmul_compute(client, &call, new_reply()), 0, "usage", "a needs exactly one");
    expect_failure(client, matmul_delete(client, ""), 0, "usage", "empty");
    client = client_of(impostor_refusing(), "two\nlines");
    expect_failure(client, try_small_product(client), 0, "usage", "token");
    client = client_of(text("file://%s", temp_folder()), NULL);
    expect_failure(client, try_small_product(client), 0, "usage", "must begin with http://");
}

static void expect_bad_server(const char *url, int status, const char *code, const char *mention)
{
    struct matmul_client *client = client_of(url, NULL);
    expect_failure(client, try_small_product(client), status, code, mention);
}

TEST(other_servers_are_not_taken_for_the_daemon)
{
    const char *url = impostor_refusing(), *ok = "HTTP/1.1 200 OK\r\nContent-Type:";
    expect_bad_server(url, 0, "connection", url);
    expect_bad_server(impostor_start(bytes_of("HTTP/1.1 502 Bad\r\n\r\nno upstream")), 502, "bad_reply", "no upstream");
    expect_bad_server(impostor_start(bytes_of(text("%s text/html\r\n\r\n<p>Hello", ok))), 200, "bad_reply", "Hello");
    expect_bad_server(impostor_start(bytes_of(text("%s application/json\r\n\r\n{}", ok))), 0, "bad_reply", "no result");
    struct bytes head = bytes_of(text("%s application/x-npy\r\nMatmul-Dtype: f32\r\n\r\n", ok)),
                 file = npy_encode(small_product().a);
    file.size--;
    expect_bad_server(impostor_start(JOIN(head, file)), 0, "bad_reply", "not a whole .npy file");
}

TEST(a_program_builds_through_pkg_config)
{
    struct shell shell = shell_for(shared_daemon());
    shell_save(shell, "matmul.h", file_read("client/matmul.h"));
    shell_save(shell, "main.c",
               bytes_of("#include <matmul.h>\n#include <stdio.h>\n"
                        "int main(void) {\n"
                        "    struct matmul_client *client = matmul_open(NULL, NULL);\n"
                        "    struct matmul_reply reply;\n"
                        "    puts(matmul_list_devices(client, &reply) ? reply.body : matmul_error(client)->text);\n"
                        "    matmul_reply_free(&reply);\n"
                        "    matmul_close(client);\n"
                        "}\n"));
    const char *prologue = text("built='%s'; flags() { pkg-config --define-variable=libdir=\"$1\" "
                                "--define-variable=includedir=. --cflags --libs \"${@:2}\" \"$built/matmul.pc\"; }\n"
                                "strict=\"-pedantic -Wall -Wextra -Werror ${SANITIZE:-}\"\n",
                                build_folder());
    for (const char *const *build =
             LIST("cc -std=c99 $strict main.c $(flags \"$built\") && LD_LIBRARY_PATH=$built ./a.out",
                  "cp \"$built/libmatmul.a\" . && c++ $strict main.c $(flags . --static) && ./a.out");
         *build; build++)
        expect_text(shell_expect(shell, text("%s%s", prologue, *build)).data, "\"max_work_group_size\"");
    /* No name can clash with one of the program's own. */
    assert_string_equal(
        shell_expect(shell, "nm -g --defined-only libmatmul.a | awk 'NF == 3 && $3 !~ /^matmul_/'").data, "");
}

TEST(the_operator_acts_as_a_caller)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--log-requests"));
    for (const char *const *name = LIST("m.1", "m.2", "n"); *name; name++)
        CALL(daemon, .method = "PUT", .path = text("/v1/matrices/%s", *name), .body = json("[1]"),
             .headers = LIST("Matmul-Caller: team"));
    struct matmul_client *client = matmul_open(daemon->url, NULL);
    struct matmul_reply replies[4] = {0};
    assert_true(matmul_set_caller(client, "team") && matmul_status(client, &replies[0]));
    assert_false(matmul_set_caller(client, "other"));
    assert_true(matmul_list_jobs(client, &replies[1]) && matmul_delete_with_prefix(client, "m.", &replies[2]) &&
                matmul_list_matrices_with_prefix(client, "", &replies[3]));
    const char *const *expected = LIST("\"name\":\"team\"", "{\"jobs\":[]}", "{\"deleted\":2}", "[{\"name\":\"n\"");
    for (int i = 0; i < 4; i++) {
        expect_text(replies[i].body, expected[i]);
        matmul_reply_free(&replies[i]);
    }
    matmul_close(client);
}

int main(void)
{
    setenv("no_proxy", "*", 1);
    unsetenv("MATMUL_TOKEN");
    return RUN_TESTS(
        cmocka_unit_test(the_operator_acts_as_a_caller), cmocka_unit_test(products_sums_and_contractions),
        cmocka_unit_test(steps_and_long_einsums), cmocka_unit_test(every_type_is_stored_and_fetched_unchanged),
        cmocka_unit_test(stored_operands_and_results), cmocka_unit_test(top_k_gives_aligned_indices),
        cmocka_unit_test(a_job_runs_and_another_is_cancelled), cmocka_unit_test(one_connection_serves_every_call),
        cmocka_unit_test(a_connection_that_the_daemon_closed_is_replaced),
        cmocka_unit_test(a_busy_daemon_is_asked_again_after_retry_after), cmocka_unit_test(progress_can_abort_a_call),
        cmocka_unit_test(refusals_come_in_the_daemons_words), cmocka_unit_test(misuse_is_named_before_anything_is_sent),
        cmocka_unit_test(other_servers_are_not_taken_for_the_daemon),
        cmocka_unit_test(a_program_builds_through_pkg_config));
}
