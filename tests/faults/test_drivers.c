/* Drivers that crash or lack something, and a cache_dir that is full or damaged. */
#include <ftw.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "faults/rig.h"

static struct product sample(enum type type)
{
    uint64_t seed = 1;
    return product_random(type, 130, 140, 150, &seed);
}

static struct reply post_sample(const struct daemon *daemon, enum type type, const char *query)
{
    return http_post(daemon, product_path(sample(type), query), product_body(sample(type)));
}

static void need_pocl(void)
{
    skip_unless(daemon_device(shared_daemon()).is_pocl, "PoCL");
}

/* With PoCL's folder where the daemon puts it. */
static struct daemon *start_in(const char *cache_dir)
{
    return DAEMON(.flags = LIST("--cache-dir", cache_dir), .env = LIST("POCL_CACHE_DIR"));
}

/* A limit on the size of files stands in for a full disk, which only root could make. */
static void limit_files(const struct daemon *daemon, rlim_t size_bytes)
{
    struct rlimit limit;
    assert_int_equal(prlimit(daemon->pid, RLIMIT_FSIZE, NULL, &limit), 0);
    limit.rlim_cur = size_bytes < limit.rlim_max ? size_bytes : limit.rlim_max;
    assert_int_equal(prlimit(daemon->pid, RLIMIT_FSIZE, &limit, NULL), 0);
}

static void expect_f64_to_wait_for_room(struct daemon *daemon)
{
    check_product(daemon, sample(F32), "kernel=naive");
    limit_files(daemon, 16 << 10);
    expect_error(post_sample(daemon, F64, "kernel=naive"), 507, "store_full", "cache_dir");
    check_product(daemon, sample(F32), "kernel=naive");
    limit_files(daemon, RLIM_INFINITY);
    check_product(daemon, sample(F64), "kernel=naive");
    daemon_stop(daemon);
}

static int cut_count;

static int cut_in_half(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)place;
    cut_count += kind == FTW_F && status->st_size > 0;
    return kind == FTW_F ? truncate(path, status->st_size / 2) : 0;
}

TEST(a_full_disk_fails_only_the_job_that_needs_a_new_kernel)
{
    need_pocl();
    const char *cache_dir = temp_folder();
    expect_f64_to_wait_for_room(start_in(cache_dir));
    /* Now it needs only to be unpacked. */
    expect_f64_to_wait_for_room(start_in(cache_dir));
}

TEST(files_of_pocl_that_are_cut_short_do_no_harm)
{
    need_pocl();
    const char *cache_dir = temp_folder();
    struct daemon *first = start_in(cache_dir), *neighbour = start_in(cache_dir);
    daemon_stop(neighbour);
    daemon_stop(first);
    assert_int_equal(nftw(text("%s/pocl", cache_dir), cut_in_half, 8, FTW_PHYS), 0);
    assert_true(cut_count > 0);

    struct daemon *second = start_in(cache_dir);
    assert_int_equal(daemon_status(second, "programs_compiled"), 0);
    check_product(second, sample(F32), "kernel=naive");
    /* A neighbour's start leaves the files that are in use. */
    const char *built = text("%s/pocl/0/*/*/naive", cache_dir);
    assert_non_null(*files_matching(built));
    start_in(cache_dir);
    assert_non_null(*files_matching(built));
}

TEST(a_device_whose_driver_crashes_fails_and_the_other_serves)
{
    need_pocl();
    struct rig rig = rig_create();
    strcpy(rig.board->crashing_device, "basic");
    rig.board->local_mem_bytes = 1024; /* so that there are few kernels to try */
    rig_start(&rig, LIST("--devices", "0,1", "--cache-dir", temp_folder()), "POCL_DEVICES=pthread basic");
    struct reply devices = http_get(rig.daemon, "/v1/devices");
    int crashed = strstr(reply_string(devices, "devices.0.name"), "basic") ? 0 : 1;
    assert_string_equal(reply_string(devices, text("devices.%d.state", crashed)), "failed");
    daemon_wait_log(rig.daemon,
                    text("the driver of %s crashed", reply_string(devices, text("devices.%d.name", crashed))));
    check_product(rig.daemon, sample(F32), "");
    rig_stop(&rig);
}

TEST(auto_is_naive_where_lanes_are_work_items)
{
    skip_unless(daemon_device(shared_daemon()).is_cpu, "a CPU");
    struct rig rig = rig_create();
    rig.board->lacks_vectors = true;
    rig_start(&rig, NULL, NULL);
    const char *query = text("device=%d", daemon_device(rig.daemon).id);
    uint64_t seed = 1;
    const struct product products[] = {sample(F32), product_random(F32, 1, 2048, 1500, &seed),
                                       product_random(F32, 2, 3, 60000, &seed)};
    for (size_t i = 0; i < sizeof products / sizeof *products; i++)
        assert_string_equal(reply_header(check_product(rig.daemon, products[i], query), "Matmul-Recipe"), "naive");
    rig_stop(&rig);
}

TEST(a_device_that_ends_long_loops_early_fails)
{
    skip_unless(daemon_device(shared_daemon()).is_cpu, "a CPU");
    struct rig rig = rig_create();
    rig.board->lacks_vectors = rig.board->cuts_loops = true;
    rig_start(&rig, NULL, NULL);
    expect_error(post_sample(rig.daemon, F32, ""), 503, "unavailable", "has failed");
    daemon_wait_log(rig.daemon, "after 65535");
    rig_stop(&rig);
}

TEST(a_device_that_flushes_subnormals_refuses_ieee)
{
    struct rig rig = rig_create();
    rig.board->poses_as_gpu = rig.board->flushes_subnormals = true;
    rig.board->local_mem_bytes = 1024;
    rig_start(&rig, NULL, NULL);
    const enum type flushed[] = {F32, BF16, C64};
    for (size_t i = 0; i < sizeof flushed / sizeof *flushed; i++)
        expect_error(post_sample(rig.daemon, flushed[i], "precision=ieee"), 422, "unsupported", "subnormal");
    check_product(rig.daemon, sample(F32), "kernel=naive");
    check_product(rig.daemon, sample(F16), "kernel=naive&precision=ieee");
    rig_stop(&rig);
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(a_full_disk_fails_only_the_job_that_needs_a_new_kernel),
                     cmocka_unit_test(files_of_pocl_that_are_cut_short_do_no_harm),
                     cmocka_unit_test(a_device_whose_driver_crashes_fails_and_the_other_serves),
                     cmocka_unit_test(auto_is_naive_where_lanes_are_work_items),
                     cmocka_unit_test(a_device_that_ends_long_loops_early_fails),
                     cmocka_unit_test(a_device_that_flushes_subnormals_refuses_ieee));
}
