/* Parent kernels whose children are refused. Skipped where no device has a device-side queue. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/device.h"
#include "device/direct.h"

/* A recipe whose program is built with one more option. */
struct altered_recipe {
    struct recipe recipe;
    const struct recipe *original;
    const char *option;
};

static void emit_altered(const struct recipe *recipe, const struct gemm *gemm, const struct device_caps *caps,
                         struct plan *plan)
{
    const struct altered_recipe *altered = (const struct altered_recipe *)recipe;
    altered->original->emit(altered->original, gemm, caps, plan);
    char *options = plan->programs[0].options;
    size_t length = strlen(options), room = sizeof plan->programs[0].options - length;
    assert_in_range(snprintf(options + length, room, " %s", altered->option), 1, room - 1);
}

static struct device *open_device(bool with_queue)
{
    static struct device_handle handles[DEVICE_MAX_COUNT];
    for (int i = 0, count = device_discover(handles); i < count; i++) {
        if (!handles[i].caps.has_device_queue)
            continue;
        struct error err;
        handles[i].caps.has_device_queue = with_queue;
        handles[i].caps.compute_units = 8; /* so that small products have several children */
        struct device *device = device_open(&handles[i], getenv("TEST_CACHE_DIR"), &err);
        assert_non_null(device);
        return device;
    }
    skip();
    return NULL;
}

/* Runs each parent's self_tests, which must pass, or else fail with `complaint`. */
static void self_test_parents(bool with_queue, const char *option, const char *complaint)
{
    struct device *device = open_device(with_queue);
    struct gemm like = gemm_dense(DTYPE_F32, DTYPE_F32, (struct gemm_shape){1, 2, 2, 2}, false, false);
    int parents = 0;
    for (int i = 0; i < recipe_count(); i++) {
        struct altered_recipe altered = {*recipe_at(i), recipe_at(i), option};
        altered.recipe.emit = emit_altered;
        if (!altered.recipe.device_launch ||
            !kernel_runs_on(&altered.original->kernel, device_caps(device), like.dtype))
            continue;
        struct error err = {0};
        bool passed = direct_self_test(device, &altered.recipe, &like, &err);
        if (passed != (complaint == NULL) || (complaint && !strstr(err.detail, complaint)))
            fail_msg("%s: %s", altered.recipe.kernel.name, passed ? "it passed" : err.detail);
        parents++;
    }
    assert_true(parents > 0);
    device_close(device);
}

/* Intel's CPU runtime ignores CL_QUEUE_SIZE and never fills up, so in these two a macro does the refusing. */
static void test_parent_does_the_work_when_the_queue_is_full(void **state)
{
    (void)state;
    self_test_parents(true, "-Denqueue_kernel(...)=CLK_DEVICE_QUEUE_FULL", NULL);
}

static void test_parent_and_children_share_the_work_when_the_queue_fills(void **state)
{
    (void)state;
    /* -101 is CLK_ENQUEUE_FAILURE, which a driver may give for any cause. */
    self_test_parents(true, "-Denqueue_kernel(a...)=(child%2?-101:enqueue_kernel(a))", NULL);
}

static void test_missing_queue_is_reported(void **state)
{
    (void)state;
    self_test_parents(false, "", "status -");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_parent_does_the_work_when_the_queue_is_full),
        cmocka_unit_test(test_parent_and_children_share_the_work_when_the_queue_fills),
        cmocka_unit_test(test_missing_queue_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
