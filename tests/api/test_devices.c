/* Listing and choosing devices, their limits, device-side queues, and the program cache. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/async.h"
#include "api/families.h"

static struct product small_product(void)
{
    uint64_t seed = 1;
    return product_random(F32, 33, 65, 17, &seed);
}

static struct reply post_small(const struct daemon *daemon, const char *query)
{
    return http_post(daemon, text("/v1/matmul?%s", query), product_body(small_product()));
}

TEST(the_list_describes_the_device)
{
    struct reply reply = http_get(shared_daemon(), "/v1/devices");
    for (const char *const *field = LIST("name", "type", "platform", "driver"); *field; field++)
        assert_true(*reply_string(reply, text("devices.0.%s", *field)));
    assert_string_equal(reply_string(reply, "devices.0.state"), "ready");
    for (const char *const *limit =
             LIST("max_work_group_size", "local_mem_bytes", "max_alloc_bytes", "global_mem_bytes");
         *limit; limit++)
        assert_true(reply_number(reply, text("devices.0.limits.%s", *limit)) > 0);
    struct device_info device = daemon_device(shared_daemon());
    assert_true(device.has_type[F16] && device.has_type[BF16] && device.has_type[F32] && device.has_type[I64]);
    assert_true(device_has_family(&device, device.is_cpu ? "vector" : "tiled"));
}

TEST(status_counts_jobs)
{
    struct daemon *daemon = shared_daemon();
    int64_t done = daemon_status(daemon, "jobs_done");
    check_product(daemon, small_product(), "");
    assert_int_equal(daemon_status(daemon, "jobs_done"), done + 1);
    await_idle(daemon);
    struct reply reply = http_get(daemon, "/v1/status");
    assert_string_equal(reply_string(reply, "version"), MATMULD_VERSION);
    assert_true(reply_number(reply, "uptime_s") >= 0 && reply_number(reply, "memory_bytes") >= 0);
    assert_true(cJSON_IsObject(reply_field(reply, "limits")));
}

TEST(a_device_is_chosen_by_id_or_type)
{
    struct daemon *daemon = shared_daemon();
    struct device_info device = daemon_device(daemon);
    struct reply reply = check_product(daemon, small_product(), text("device=%d", device.id));
    assert_string_equal(reply_header(reply, "Matmul-Device"), text("%d", device.id));
    check_product(daemon, small_product(), device.is_cpu ? "device=cpu" : "device=gpu");
    expect_error(post_small(daemon, device.is_cpu ? "device=gpu" : "device=cpu"), 422, "unsupported", "");
    expect_error(post_small(daemon, device.is_cpu ? "kernel=tensor" : "kernel=vector"), 422, "unsupported", "");
}

TEST(a_work_group_over_the_limit_is_refused)
{
    struct daemon *daemon = shared_daemon();
    int limit = (int)daemon_device(daemon).max_work_group_size;
    expect_error(post_small(daemon, "kernel=naive&work_group=128x128"), 422, "device_limit", text("%d", limit));
    expect_error(post_small(daemon, text("kernel=naive&work_group=%dx1", limit + 1)), 422, "device_limit", "");
    /* The compiled kernel may have a lower limit than the device. */
    struct reply reply = post_small(daemon, text("kernel=naive&work_group=%dx16", limit / 16));
    if (reply.status == 200)
        expect_product(reply, small_product());
    else
        expect_error(reply, 422, "device_limit", "kernel");
    check_product(daemon, small_product(), "kernel=naive&work_group=3x5");
}

TEST(devices_with_small_work_groups)
{
    skip_unless(daemon_device(shared_daemon()).is_pocl, "PoCL, whose limit can be set");
    struct product ones = {.a = tensor_filled(F32, SHAPE(3, 2048), 1), .b = tensor_filled(F32, SHAPE(2048, 1000), 1)};
    for (const int *limit = (int[]){1024, 64, 1, 0}; *limit; limit++) {
        struct daemon *daemon = DAEMON(.env = LIST(text("POCL_MAX_WORK_GROUP_SIZE=%d", *limit)));
        assert_int_equal(daemon_device(daemon).max_work_group_size, *limit);
        expect_all(reply_tensor(check_product(daemon, ones, "")), 2048);
        FOR_EACH_FAMILY (family, daemon)
            expect_all(reply_tensor(check_product(daemon, ones, text("kernel=%s", family))), 2048);
        expect_field(http_post(daemon, "/v1/add?dtype=f32&top_k=1", json("{'a': [1,3,2], 'b': 1}")), "data", "[4]");
        daemon_stop(daemon);
    }
}

TEST(launch_device_is_refused_without_a_device_side_queue)
{
    struct daemon *daemon = shared_daemon();
    skip_unless(!daemon_device(daemon).has_device_enqueue, "a device without a device-side queue");
    expect_error(post_small(daemon, "launch=device"), 422, "unsupported", "queue");
    check_product(daemon, small_product(), "");
}

TEST(launch_device_runs_child_kernels)
{
    struct daemon *daemon = shared_daemon();
    skip_unless(daemon_device(daemon).has_device_enqueue, "a device-side queue: see make test-intel");
    uint64_t seed = 2;
    expect_field(check_product(daemon, small_product(), "launch=device&format=json"), "launch", "'device'");
    for (const enum type *type = (enum type[]){F16, F64, C64, I32, TYPE_COUNT}; *type != TYPE_COUNT; type++) {
        struct product product = {.a = tensor_random(*type, SHAPE(3, 70, 130), &seed), .trans_a = "true"};
        product.b = tensor_random(*type, SHAPE(70, 259), &seed);
        product.c = tensor_random(*type, SHAPE(259), &seed);
        check_product(daemon, product, "launch=device");
    }
    /* More products than any device's queue has room for. */
    const struct tensor *many = tensor_random(F32, SHAPE(131072, 2, 2), &seed);
    check_product(daemon, (struct product){.a = many, .b = many}, "launch=device");
}

/* While one device is busy for good, the other finishes a job. */
static void check_both_devices(const char *const *env)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--devices", "0,1", ENDLESS_FLAGS), .env = env);
    WAIT_UNTIL(strstr(http_get(daemon, "/v1/devices").body.data, "starting") == NULL);
    for (int busy = 0; busy < 2; busy++) {
        const char *job = start_endless_job(daemon, text("&device=%d", busy));
        struct reply reply = check_product(daemon, small_product(), text("device=%d", 1 - busy));
        assert_string_equal(reply_header(reply, "Matmul-Device"), text("%d", 1 - busy));
        assert_string_equal(state_of_job(daemon, job), "running");
        http_delete(daemon, job);
        await_idle(daemon);
    }
    struct product product = small_product();
    expect_status(http_put(daemon, "/v1/matrices/w", npy_encode(product.b)), 201);
    for (int id = 0; id < 2; id++)
        expect_product(http_post(daemon, text("/v1/matmul?b=w&device=%d", id), npy_encode(product.a)), product);
    if (strstr(http_get(daemon, "/v1/devices").body.data, "Intel(R) OpenCL"))
        check_product(daemon, product, "launch=device");
}

TEST(two_devices_work_at_once)
{
    skip_unless(daemon_device(shared_daemon()).is_pocl, "PoCL, which can show two devices");
    check_both_devices(LIST("POCL_DEVICES=pthread basic", "OCL_ICD_VENDORS=pocl.icd"));
}

TEST(two_platforms_work_at_once)
{
    const char *vendors = getenv("TEST_TWO_PLATFORMS");
    skip_unless(vendors != NULL, "a second platform: see make test-intel");
    check_both_devices(LIST(text("OCL_ICD_VENDORS=%s", vendors)));
}

TEST(without_a_device_it_says_what_to_install)
{
    struct daemon *daemon = daemon_spawn((struct daemon_options){
        .env = LIST(text("OCL_ICD_VENDORS=%s", temp_folder()), "OCL_ICD_FILENAMES", "MATMULD_DEVICES")});
    assert_int_equal(daemon_wait_exit(daemon), 1);
    expect_text(daemon_log(daemon), "pocl-opencl-icd");
}

/* Starts a daemon on this cache, has it work, and gives its status. */
static struct reply status_after_work(const char *cache_dir)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--cache-dir", cache_dir));
    check_product(daemon, small_product(), "");
    struct reply status = http_get(daemon, "/v1/status");
    daemon_stop(daemon);
    return status;
}

static void damage_files(const char *pattern)
{
    int turn = 0;
    for (char **path = files_matching(pattern); *path; path++) {
        struct stat status;
        if (stat(*path, &status) != 0 || !S_ISREG(status.st_mode))
            continue;
        struct bytes contents = file_read(*path);
        if (turn++ % 2)
            contents.data[contents.size / 2] ^= 1;
        else
            contents.size /= 2;
        file_write(*path, contents);
    }
}

TEST(a_warm_restart_compiles_nothing_and_a_damaged_cache_is_rebuilt)
{
    const char *cache_dir = temp_folder();
    struct reply cold = status_after_work(cache_dir);
    assert_true(reply_number(cold, "programs_compiled") > 0);
    expect_field(cold, "programs_loaded", "0");
    struct reply warm = expect_field(status_after_work(cache_dir), "programs_compiled", "0");
    assert_true(reply_number(warm, "programs_loaded") > 0);

    damage_files(text("%s/*", cache_dir));
    damage_files(text("%s/*/*", cache_dir));
    expect_field(status_after_work(cache_dir), "programs_loaded", "0");
    expect_field(status_after_work(cache_dir), "programs_compiled", "0");
}

int main(void)
{
    return RUN_TESTS(
        cmocka_unit_test(the_list_describes_the_device), cmocka_unit_test(status_counts_jobs),
        cmocka_unit_test(a_device_is_chosen_by_id_or_type), cmocka_unit_test(a_work_group_over_the_limit_is_refused),
        cmocka_unit_test(devices_with_small_work_groups),
        cmocka_unit_test(launch_device_is_refused_without_a_device_side_queue),
        cmocka_unit_test(launch_device_runs_child_kernels), cmocka_unit_test(two_devices_work_at_once),
        cmocka_unit_test(two_platforms_work_at_once), cmocka_unit_test(without_a_device_it_says_what_to_install),
        cmocka_unit_test(a_warm_restart_compiles_nothing_and_a_damaged_cache_is_rebuilt));
}
