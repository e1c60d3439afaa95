#include "support/suite.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct daemon *shared;

/* The arena below this mark outlives the running test. */
static void *lasting_mark;

struct daemon *shared_daemon(void)
{
    if (shared && daemon_is_running(shared))
        return shared;
    if (shared)
        fail_with("the daemon exited with %d during an earlier test", shared->exit_status);
    shared = DAEMON(0);
    lasting_mark = arena_mark();
    return shared;
}

static int release_test(void **state)
{
    (void)state;
    arena_release(lasting_mark);
    return 0;
}

int run_suite(struct CMUnitTest *tests, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!tests[i].teardown_func)
            tests[i].teardown_func = release_test;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (getenv("TEST_FILTER"))
        cmocka_set_test_filter(getenv("TEST_FILTER"));
    lasting_mark = arena_mark();
    int failures = _cmocka_run_group_tests(program_invocation_short_name, tests, count, NULL, NULL);
    if (shared)
        daemon_stop(shared);
    arena_release(NULL);
    return failures != 0;
}

bool is_exhaustive(void)
{
    return getenv("TEST_EXHAUSTIVE") != NULL;
}

void skip_unless(bool condition, const char *needed)
{
    if (condition)
        return;
    printf("needs %s\n", needed);
    skip();
}

struct device_info daemon_device(const struct daemon *daemon)
{
    struct reply reply = expect_status(http_get(daemon, "/v1/devices"), 200);
    struct device_info device = {
        .id = (int)reply_number(reply, "devices.0.id"),
        .is_cpu = strcmp(reply_string(reply, "devices.0.type"), "cpu") == 0,
        .is_pocl = strstr(reply_string(reply, "devices.0.platform"), "Portable Computing Language") != NULL,
        .has_device_enqueue = cJSON_IsTrue(reply_field(reply, "devices.0.device_enqueue")),
        .max_work_group_size = (int64_t)reply_number(reply, "devices.0.limits.max_work_group_size"),
        .local_mem_bytes = (int64_t)reply_number(reply, "devices.0.limits.local_mem_bytes"),
    };
    for (int i = 0; i < cJSON_GetArraySize(reply_field(reply, "devices.0.kernels")); i++)
        device.families[i] = reply_string(reply, text("devices.0.kernels.%d", i));
    for (int i = 0; i < cJSON_GetArraySize(reply_field(reply, "devices.0.dtypes")); i++)
        device.has_type[type_named(reply_string(reply, text("devices.0.dtypes.%d", i)))] = true;
    device.is_slow = device.is_cpu || device.is_pocl;
    assert_true(device_has_family(&device, "naive"));
    return device;
}

bool device_has_family(const struct device_info *device, const char *family)
{
    for (const char *const *listed = device->families; *listed; listed++) {
        if (strcmp(*listed, family) == 0)
            return true;
    }
    return false;
}
