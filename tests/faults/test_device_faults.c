/* Drivers that misbehave: kernels that do not build or are wrong, failed commands, hangs; and modest devices. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "faults/rig.h"

#define TWO_DEVICES LIST("--devices", "0,1"), "POCL_DEVICES=pthread basic"

/* Large enough that naive is nobody's first choice. */
static struct product sample(void)
{
    uint64_t seed = 1;
    return product_random(F32, 130, 140, 150, &seed);
}

static struct reply post_sample(const struct rig *rig, const char *query)
{
    return http_post(rig->daemon, text("/v1/matmul?%s", query), product_body(sample()));
}

/* Naming the device rules out an interim plan, so no self-test is left running to meet the next fault. */
static const char *family_that_serves(const struct rig *rig)
{
    const char *query = text("device=%d", daemon_device(rig->daemon).id);
    return reply_header(check_product(rig->daemon, sample(), query), "Matmul-Kernel");
}

static const char *device_state(const struct rig *rig, int index)
{
    return reply_string(http_get(rig->daemon, "/v1/devices"), text("devices.%d.state", index));
}

static void expect_only_naive_serves(struct rig *rig, const char *logged)
{
    assert_string_equal(family_that_serves(rig), "naive");
    daemon_wait_log(rig->daemon, logged);
    daemon_wait_log(rig->daemon, "withdr");
    const char *withdrawn = daemon_device(rig->daemon).is_cpu ? "vector" : "tiled";
    expect_error(post_sample(rig, text("kernel=%s", withdrawn)), 422, "unsupported", withdrawn);
    assert_string_equal(device_state(rig, 0), "ready");
    rig_stop(rig);
}

TEST(a_kernel_that_does_not_build_is_withdrawn)
{
    struct rig rig = rig_create();
    rig.board->unbuildable = VICTIMS_ALL_BUT_NAIVE;
    rig_start(&rig, LIST("--cache-dir", "none"), NULL);
    expect_only_naive_serves(&rig, "broken on purpose");
}

TEST(a_kernel_that_fails_its_self_test_is_withdrawn)
{
    struct rig rig = rig_create();
    rig.board->wrong_results = VICTIMS_ALL_BUT_NAIVE;
    rig_start(&rig, NULL, NULL);
    expect_only_naive_serves(&rig, "self-test");
}

TEST(a_device_that_is_always_wrong_never_serves)
{
    struct rig rig = rig_create();
    rig.board->wrong_results = VICTIMS_ALL;
    rig_start(&rig, NULL, NULL);
    assert_string_equal(device_state(&rig, 0), "failed");
    expect_status(http_get(rig.daemon, "/readyz"), 503);
    expect_status(http_get(rig.daemon, "/healthz"), 200);
    expect_error(post_sample(&rig, ""), 503, "unavailable", "");
    rig_stop(&rig);
}

TEST(wrong_elementwise_and_top_k_kernels_never_serve)
{
    struct rig rig = rig_create();
    rig_start(&rig, NULL, NULL);
    struct bytes body = json("{'a': [1, 5, 2], 'b': 1, 'dtype': 'f32'}");
    rig.board->wrong_results = VICTIMS_ALL;
    expect_error(http_post(rig.daemon, "/v1/add", body), 500, "device_error", "elementwise kernel for f32");
    rig.board->wrong_results = VICTIMS_NONE;
    expect_field(http_post(rig.daemon, "/v1/add", body), "data", "[2,6,3]");
    rig.board->wrong_results = VICTIMS_ALL;
    expect_error(http_post(rig.daemon, "/v1/add?top_k=2", body), 500, "device_error", "top_k kernel for f32");
    rig.board->wrong_results = VICTIMS_NONE;
    expect_field(http_post(rig.daemon, "/v1/add?top_k=2", body), "data", "[6,3]");
    rig_stop(&rig);
}

TEST(verify_catches_one_wrong_element_and_stores_nothing)
{
    struct rig rig = rig_create();
    rig_start(&rig, NULL, NULL);
    assert_string_not_equal(family_that_serves(&rig), "naive");
    rig.board->wrong_results = VICTIMS_ALL;
    assert_non_null(product_mismatch(sample(), reply_tensor(post_sample(&rig, ""))));
    expect_error(post_sample(&rig, "verify=true&store=bad"), 500, "verification_failed", "");
    expect_status(http_get(rig.daemon, "/v1/matrices/bad"), 404);
    rig.board->wrong_results = VICTIMS_NONE;
    check_product(rig.daemon, sample(), "verify=true");
    rig_stop(&rig);
}

TEST(a_failed_command_rebuilds_the_device)
{
    struct rig rig = rig_create();
    rig_start(&rig, NULL, NULL);
    struct product product = sample();
    const char *path = text("/v1/matmul?b=w&device=%d", daemon_device(rig.daemon).id);
    expect_status(http_put(rig.daemon, "/v1/matrices/w", npy_encode(product.b)), 201);
    expect_product(http_post(rig.daemon, path, npy_encode(product.a)), product);
    rig.board->failing_events = 1;
    rig.board->contexts_created = 0;
    expect_error(http_post(rig.daemon, path, npy_encode(product.a)), 500, "device_error", "CL_OUT_OF_RESOURCES");
    expect_product(http_post(rig.daemon, path, npy_encode(product.a)), product);
    assert_int_equal(rig.board->contexts_created, 1);
    assert_string_equal(device_state(&rig, 0), "ready");
    rig_stop(&rig);
}

TEST(an_auto_job_moves_on_from_a_device_that_stays_broken)
{
    skip_unless(daemon_device(shared_daemon()).is_pocl, "PoCL, which can show two devices");
    struct rig rig = rig_create();
    rig_start(&rig, TWO_DEVICES);
    int favourite = atoi(reply_header(check_product(rig.daemon, sample(), ""), "Matmul-Device"));
    const char *name = reply_string(http_get(rig.daemon, "/v1/devices"), text("devices.%d.name", favourite));
    snprintf(rig.board->failing_device, sizeof rig.board->failing_device, "%s", name);
    rig.board->failing_events = INT_MAX;

    assert_int_equal(atoi(reply_header(check_product(rig.daemon, sample(), ""), "Matmul-Device")), 1 - favourite);
    WAIT_UNTIL(strcmp(device_state(&rig, favourite), "failed") == 0);
    expect_error(post_sample(&rig, text("device=%d", favourite)), 503, "unavailable", "");
    expect_status(http_get(rig.daemon, "/readyz"), 200);
    check_product(rig.daemon, sample(), "");
    rig_stop(&rig);
}

TEST(the_process_ends_when_its_only_device_cannot_be_rebuilt)
{
    struct rig rig = rig_create();
    rig_start(&rig, NULL, NULL);
    family_that_serves(&rig);
    rig.board->failing_events = INT_MAX;
    expect_error(post_sample(&rig, ""), 500, "device_error", "");
    assert_int_not_equal(daemon_wait_exit(rig.daemon), 0);
    expect_text(daemon_log(rig.daemon), "every device has failed");
}

TEST(the_watchdog_ends_the_process_when_a_slice_hangs)
{
    struct rig rig = rig_create();
    rig_start(&rig, LIST("--watchdog-s", "5"), NULL);
    family_that_serves(&rig);
    rig.board->hangs = true;
    expect_status(post_sample(&rig, "async=true"), 202);
    assert_int_not_equal(daemon_wait_exit(rig.daemon), 0);
    expect_text(daemon_log(rig.daemon), "watchdog_s");
}

TEST(a_gpu_with_32_kib_of_local_memory)
{
    struct rig rig = rig_create();
    rig.board->poses_as_gpu = true;
    rig.board->local_mem_bytes = 32768;
    rig_start(&rig, NULL, NULL);
    const struct tensor *ones = tensor_filled(F64, SHAPE(129, 129), 1);
    for (const char *const *query = LIST("", "kernel=tiled", "kernel=naive"); *query; query++)
        expect_all(reply_tensor(check_product(rig.daemon, (struct product){.a = ones, .b = ones}, *query)), 129);
    assert_null(strstr(daemon_log(rig.daemon), "withdr"));
    rig_stop(&rig);
}

/* A GPU with room for only one of the stored matrices v and w. */
static struct rig start_small_gpu(void)
{
    struct rig rig = rig_create();
    rig.board->poses_as_gpu = true;
    rig_start(&rig, LIST("--device-memory", "12M", "--max-flops", "1e18", "--drain-s", "0"), NULL);
    struct bytes twos = npy_encode(tensor_filled(F32, SHAPE(2 << 20), 2));
    expect_status(http_put(rig.daemon, "/v1/matrices/v", twos), 201);
    expect_status(http_put(rig.daemon, "/v1/matrices/w", twos), 201);
    return rig;
}

#define ENDLESS_ON_W                                                                                                   \
    "{'a': {'name': 'w', 'shape': [2, 10000000000], 'strides': [1, 0]}, 'dtype': 'f32',"                               \
    " 'b': {'data': [1], 'shape': [10000000000, 4], 'strides': [0, 0]}}"
#define BRIEF_ON(name) "{'a': {'name': '" name "', 'shape': [2, 3], 'strides': [3, 1]}, 'b': [1, 2, 3]}"

/* Returns the job's path. */
static const char *submit_naive(const struct rig *rig, const char *body)
{
    struct reply accepted = http_post(rig->daemon, "/v1/matmul?async=true&kernel=naive", json("%s", body));
    return reply_header(expect_status(accepted, 202), "Location");
}

static void await_state(const struct rig *rig, const char *job, const char *state)
{
    WAIT_UNTIL(strcmp(reply_string(http_get(rig->daemon, job), "state"), state) == 0);
}

TEST(a_short_job_shares_a_long_ones_matrix_that_fits_the_gpu_once)
{
    struct rig rig = start_small_gpu();
    await_state(&rig, submit_naive(&rig, ENDLESS_ON_W), "running");
    expect_field(http_post(rig.daemon, "/v1/matmul?kernel=naive", json(BRIEF_ON("w"))), "data", "[12,12]");
    assert_int_equal(daemon_status(rig.daemon, "running"), 1);
    rig_stop(&rig);
}

TEST(later_jobs_do_not_keep_one_out_of_the_gpus_memory)
{
    struct rig rig = start_small_gpu();
    const char *first = submit_naive(&rig, ENDLESS_ON_W);
    await_state(&rig, first, "running");
    expect_status(http_post(rig.daemon, "/v1/matmul?kernel=naive", json(BRIEF_ON("w"))), 200);
    const char *waiting = submit_naive(&rig, BRIEF_ON("v")), *later = submit_naive(&rig, ENDLESS_ON_W);
    sleep_ms(100);
    http_delete(rig.daemon, first);
    await_state(&rig, waiting, "done");
    await_state(&rig, later, "running");
    rig_stop(&rig);
}

TEST(a_device_without_f64_suggests_f32)
{
    struct rig rig = rig_create();
    rig.board->lacks_f64 = true;
    rig_start(&rig, NULL, NULL);
    assert_false(daemon_device(rig.daemon).has_type[F64]);
    struct bytes body = json("{'a': [[2]], 'b': [[3]]}");
    expect_error(http_post(rig.daemon, "/v1/matmul", body), 422, "unsupported", "dtype=f32");
    expect_field(http_post(rig.daemon, "/v1/matmul?dtype=f32", body), "data", "[[6]]");
    rig_stop(&rig);
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(a_kernel_that_does_not_build_is_withdrawn),
                     cmocka_unit_test(a_kernel_that_fails_its_self_test_is_withdrawn),
                     cmocka_unit_test(a_device_that_is_always_wrong_never_serves),
                     cmocka_unit_test(wrong_elementwise_and_top_k_kernels_never_serve),
                     cmocka_unit_test(verify_catches_one_wrong_element_and_stores_nothing),
                     cmocka_unit_test(a_failed_command_rebuilds_the_device),
                     cmocka_unit_test(an_auto_job_moves_on_from_a_device_that_stays_broken),
                     cmocka_unit_test(the_process_ends_when_its_only_device_cannot_be_rebuilt),
                     cmocka_unit_test(the_watchdog_ends_the_process_when_a_slice_hangs),
                     cmocka_unit_test(a_gpu_with_32_kib_of_local_memory),
                     cmocka_unit_test(a_short_job_shares_a_long_ones_matrix_that_fits_the_gpu_once),
                     cmocka_unit_test(later_jobs_do_not_keep_one_out_of_the_gpus_memory),
                     cmocka_unit_test(a_device_without_f64_suggests_f32));
}
