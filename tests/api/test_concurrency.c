/* Many callers at once: each gets its own result, with the same bits as when alone. Also the ThreadSanitizer's test. */
#include <unistd.h>

#include "api/async.h"
#include "api/families.h"

enum { CALLERS = 16 };

struct crowd {
    const struct daemon *daemon;
    const char *query;
    enum type type;
};

static void send_own_multiple(void *context, int caller)
{
    const struct crowd *crowd = context;
    struct product product = {.a = tensor_filled(crowd->type, SHAPE(8, 8), caller + 1)};
    product.b = tensor_filled(crowd->type, SHAPE(8, 8), 1);
    for (int round = 0; round < 30; round++)
        expect_all(reply_tensor(check_product(crowd->daemon, product, crowd->query)), 8 * (caller + 1));
}

TEST(callers_never_share_kernel_arguments)
{
    struct daemon *daemon = shared_daemon();
    FOR_EACH_FAMILY (family, daemon) {
        struct crowd crowd = {daemon, text("kernel=%s", family), strcmp(family, "tensor") == 0 ? F16 : F32};
        run_threads(CALLERS, send_own_multiple, &crowd);
    }
}

/* The default depends on the machine, so both ways are asked for. */
TEST(callers_get_their_own_results_whether_threads_spin_or_not)
{
    for (const char *const *spin_ms = LIST("0", "10"); *spin_ms; spin_ms++)
        run_threads(CALLERS, send_own_multiple, &(struct crowd){DAEMON(.flags = LIST("--spin-ms", *spin_ms)), "", F32});
}

TEST(waiting_jobs_share_a_launch_with_unchanged_bits)
{
    enum { JOBS = 48 };
    struct daemon *daemon = DAEMON(.flags = LIST(ENDLESS_FLAGS));
    const char *query = text("device=%d", daemon_device(daemon).id), *jobs[JOBS];
    struct product products[JOBS];
    const struct tensor *alone[JOBS];
    uint64_t seed = 1;
    for (int i = 0; i < JOBS; i++) {
        products[i] = product_random(F32, 13, 16, 19, &seed);
        products[i].c = i % 3 ? NULL : tensor_random(F32, SHAPE(13, 16), &seed);
        products[i].is_scaled = i % 4 == 0;
        products[i].alpha = 3;
        alone[i] = reply_tensor(check_product(daemon, products[i], query));
    }
    assert_true(daemon_metric(daemon, "matmuld_jobs_shared_total") == 0);
    /* They gather while a slice of the long job runs. */
    const char *blocker = start_endless_job(daemon, "");
    for (int i = 0; i < JOBS; i++)
        jobs[i] =
            submit_job(daemon, product_path(products[i], text("%s&async=true", query)), product_body(products[i]));
    for (int i = 0; i < JOBS; i++) {
        await_job(daemon, jobs[i]);
        expect_same_tensor(reply_tensor(http_get(daemon, text("%s/result", jobs[i]))), alone[i]);
    }
    assert_true(daemon_metric(daemon, "matmuld_jobs_shared_total") > 0);
    http_delete(daemon, blocker);
}

/* Every version of the matrix is one value throughout, so a mix of two shows. */
static void replace_or_read(const struct daemon *daemon, int caller)
{
    const struct tensor *mine = tensor_filled(F32, SHAPE(70, 70), caller + 1);
    assert_in_range(http_put(daemon, "/v1/matrices/contested", npy_encode(mine)).status, 200, 201);
    struct bytes ones = npy_encode(tensor_filled(F32, SHAPE(70, 70), 1));
    const struct tensor *result = reply_tensor(http_post(daemon, "/v1/matmul?b=contested", ones));
    expect_all(result, tensor_get(result, 0));
    assert_int_equal((int)creall(tensor_get(result, 0)) % 70, 0);
}

static void run_async(const struct daemon *daemon, struct product product, bool cancels)
{
    const char *job = submit_job(daemon, "/v1/matmul?async=true", product_body(product));
    if (!cancels) {
        await_job(daemon, job);
        expect_product(http_get(daemon, text("%s/result", job)), product);
    }
    expect_status(http_delete(daemon, job), 204);
}

static void leave_early(const struct daemon *daemon, struct bytes body, size_t unsent_bytes)
{
    const char *head = text("POST /v1/matmul HTTP/1.1\r\nHost: localhost\r\nContent-Length: %zu\r\n\r\n", body.size);
    int socket = socket_open(daemon);
    socket_send(socket, JOIN(bytes_of(head), bytes_copy(body.data, body.size - unsent_bytes)));
    close(socket);
}

static void do_a_bit_of_everything(void *context, int caller)
{
    const struct daemon *daemon = context;
    uint64_t seed = (uint64_t)caller;
    for (int round = caller; round < caller + 40; round++) {
        int64_t size = random_between(&seed, 1, 60);
        struct product product = product_random(caller % 2 ? F32 : F64, size, 61 - size, 33, &seed);
        if (round % 8 == 0)
            check_product(daemon, product, "format=json&verify=true");
        else if (round % 8 == 1)
            replace_or_read(daemon, caller);
        else if (round % 8 <= 3)
            run_async(daemon, product, round % 2);
        else if (round % 8 == 4)
            leave_early(daemon, product_body(product), (size_t)caller % 2);
        else if (round % 8 == 5)
            expect_status(http_get(daemon, (const char *[]){"/metrics", "/v1/devices", "/v1/matrices"}[caller % 3]),
                          200);
        else if (round % 8 == 6)
            assert_in_set(http_post(daemon, "/v1/matmul?timeout_ms=1", product_body(product)).status,
                          ((uintmax_t[]){200, 504}), 2);
        else
            check_product(daemon, product, text("store=own%d&format=npy", caller));
    }
}

TEST(every_kind_of_request_at_once)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--data-dir", temp_folder(), ENDLESS_FLAGS));
    run_threads(CALLERS, do_a_bit_of_everything, daemon);
    await_idle(daemon);
}

/* Caller 0 keeps replacing the matrix by an equal one, and others time out or cancel. */
static void use_shared_weights(void *context, int caller)
{
    const struct daemon *daemon = context;
    uint64_t seed = 1;
    struct product product = {.b = tensor_random(F32, SHAPE(90, 200), &seed)};
    seed += (uint64_t)caller;
    for (int round = 0; round < 10; round++) {
        product.a = tensor_random(F32, SHAPE(1 + round % 3, 90), &seed);
        struct bytes body = npy_encode(product.a);
        if (caller == 0)
            expect_status(http_put(daemon, "/v1/matrices/w", npy_encode(product.b)), 200);
        else if (caller == 1)
            assert_in_set(http_post(daemon, "/v1/matmul?b=w&timeout_ms=1", body).status, ((uintmax_t[]){200, 504}), 2);
        else if (caller == 2)
            expect_status(http_delete(daemon, submit_job(daemon, "/v1/matmul?b=w&async=true", body)), 204);
        else
            expect_product(http_post(daemon, "/v1/matmul?b=w", body), product);
    }
}

TEST(batches_form_while_members_leave_and_the_matrix_is_replaced)
{
    struct daemon *daemon = DAEMON(.flags = LIST(ENDLESS_FLAGS));
    expect_status(http_put(daemon, "/v1/matrices/w", npy_encode(tensor_random(F32, SHAPE(90, 200), &(uint64_t){1}))),
                  201);
    WAIT_UNTIL(
        (run_threads(CALLERS, use_shared_weights, daemon), daemon_metric(daemon, "matmuld_jobs_shared_total") >= 300));
    await_idle(daemon);
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(callers_never_share_kernel_arguments),
                     cmocka_unit_test(callers_get_their_own_results_whether_threads_spin_or_not),
                     cmocka_unit_test(waiting_jobs_share_a_launch_with_unchanged_bits),
                     cmocka_unit_test(every_kind_of_request_at_once),
                     cmocka_unit_test(batches_form_while_members_leave_and_the_matrix_is_replaced));
}
