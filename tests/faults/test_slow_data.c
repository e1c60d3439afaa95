/* Data that makes a CPU's launches far slower than planned, as subnormal numbers do on some processors. */
#include <stdio.h>

#include "faults/rig.h"

/* With one core, a product's share of a burst does not depend on the machine. */
static struct rig start_cpu(void)
{
    struct rig rig = rig_create();
    rig_start(&rig, LIST("--watchdog-s", "20"), "POCL_MAX_PTHREAD_COUNT=1");
    struct device_info device = daemon_device(rig.daemon);
    skip_unless(device.is_cpu && device.is_pocl, "PoCL's CPU device");
    return rig;
}

static void slow_down(const struct rig *rig, const char *kernel, long launch_us, long item_ns)
{
    (void)snprintf(rig->board->slow_kernel, sizeof rig->board->slow_kernel, "%s", kernel);
    rig->board->slow_launch_us = launch_us;
    rig->board->slow_item_ns = item_ns;
    rig->board->slow_launches = rig->board->slow_items = rig->board->most_slow_items = 0;
    rig->board->is_slow = true;
}

static struct reply post(const struct rig *rig, struct product product, const char *query)
{
    return http_post(rig->daemon, product_path(product, query), product_body(product));
}

static struct product sampled_product(int64_t m, int64_t n, int64_t k)
{
    uint64_t seed = 1;
    struct product product = product_random(F32, m, n, k, &seed);
    product.sample_count = 500;
    return product;
}

/* Each launch is held until it has been asked to pause, so it gets on by one strip of some hundred. */
enum { HELD_US = 350000 };

TEST(a_slow_launch_lets_short_jobs_pass_and_keeps_its_bits)
{
    struct rig rig = start_cpu();
    struct product slow = sampled_product(1500, 170, 130), brief = sampled_product(3, 4, 5);
    const struct tensor *undisturbed = reply_tensor(check_product(rig.daemon, slow, ""));
    check_product(rig.daemon, brief, "kernel=naive");

    slow_down(&rig, "vector", HELD_US, 0);
    const char *job = reply_header(expect_status(post(&rig, slow, "async=true"), 202), "Location");
    WAIT_UNTIL(rig.board->slow_launches > 0);
    check_product(rig.daemon, brief, "kernel=naive");
    WAIT_UNTIL(rig.board->slow_launches > 2);
    assert_string_equal(reply_string(http_get(rig.daemon, job), "state"), "running");

    rig.board->is_slow = false;
    WAIT_UNTIL(strcmp(reply_string(http_get(rig.daemon, job), "state"), "running") != 0);
    expect_same_tensor(reply_tensor(http_get(rig.daemon, text("%s/result", job))), undisturbed);
    rig_stop(&rig);
}

TEST(a_slow_launch_leaves_the_device_when_its_time_is_up)
{
    struct rig rig = start_cpu();
    struct product slow = sampled_product(1500, 170, 130);
    check_product(rig.daemon, slow, "");
    slow_down(&rig, "vector", HELD_US, 0);
    expect_status(post(&rig, slow, "timeout_ms=600"), 504);
    WAIT_UNTIL(daemon_status(rig.daemon, "running") == 0);
    assert_in_range(rig.board->slow_launches, 0, 20);
    rig_stop(&rig);
}

static void expect_portions(const struct rig *rig, struct product product, const char *query, const char *kernel,
                            long item_ns)
{
    const struct tensor *undisturbed = reply_tensor(check_product(rig->daemon, product, query));
    slow_down(rig, kernel, 0, item_ns);
    expect_same_tensor(reply_tensor(post(rig, product, query)), undisturbed);
    rig->board->is_slow = false;
    assert_true(rig->board->slow_launches >= 8);
    assert_true(2 * rig->board->most_slow_items < rig->board->slow_items);
}

TEST(kernels_that_cannot_pause_run_in_portions_that_follow_their_rate)
{
    struct rig rig = start_cpu();
    expect_portions(&rig, sampled_product(400, 300, 100), "kernel=naive", "naive", 3000);
    expect_portions(&rig, sampled_product(700, 600, 500), "kernel=tiled", "tiled", 30000);

    uint64_t seed = 2;
    struct product sum = {.a = tensor_random(F32, SHAPE(4000, 1), &seed),
                          .b = tensor_random(F32, SHAPE(3500), &seed),
                          .is_add = true,
                          .activation = "gelu",
                          .sample_count = 500};
    expect_portions(&rig, sum, "", "elementwise", 6000000);
    rig_stop(&rig);
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(a_slow_launch_lets_short_jobs_pass_and_keeps_its_bits),
                     cmocka_unit_test(a_slow_launch_leaves_the_device_when_its_time_is_up),
                     cmocka_unit_test(kernels_that_cannot_pause_run_in_portions_that_follow_their_rate));
}
