/* Measured rates: their rounding, and how they are kept. Without a GPU, the CPU device stands in for one. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "device/rates.h"

static void noise_does_not_change_rates(void **state)
{
    (void)state;
    struct device_rates slow = {0};
    struct device_rates fast = {0};
    assert_true(rates_raise(&slow, &(struct device_rates){{101, 1.7F, 52, 10.1F}}));
    assert_true(rates_raise(&fast, &(struct device_rates){{135, 2.1F, 66, 12.4F}}));
    assert_memory_equal(&slow, &fast, sizeof slow);
    assert_true(slow.of[RATE_F32] == 128 && slow.of[RATE_F64] == 2);
    assert_false(rates_raise(&fast, &(struct device_rates){{20, 2.9F, 0, 14}}));
    assert_memory_equal(&slow, &fast, sizeof slow);
}

struct rig {
    struct device_handle handle;
    char cache_dir[32];
};

static int set_up(void **state)
{
    static struct rig rig = {.cache_dir = "/tmp/matmuld-rates-XXXXXX"};
    static struct device_handle handles[DEVICE_MAX_COUNT];
    int count = device_discover(handles);
    for (int i = 0; i < count; i++)
        if (i == 0 || handles[i].caps.type == DEVICE_TYPE_GPU)
            rig.handle = handles[i];
    rig.handle.caps.type = DEVICE_TYPE_GPU;
    *state = &rig;
    return count > 0 && mkdtemp(rig.cache_dir) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int tear_down(void **state)
{
    return nftw(((struct rig *)*state)->cache_dir, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static struct device_rates rates_at_start(const struct rig *rig)
{
    struct device_handle handle = rig->handle;
    rates_obtain(&handle, rig->cache_dir);
    return handle.caps.rates;
}

static void every_start_gets_the_rates_of_the_first(void **state)
{
    const struct rig *rig = *state;
    struct device_rates first = rates_at_start(rig);
    for (enum rate rate = 0; rate < RATE_COUNT; rate++)
        assert_true((first.of[rate] > 0 && first.of[rate] <= 512) || (rate == RATE_F64 && !rig->handle.caps.has_f64) ||
                    (rate == RATE_BUS && rig->handle.caps.shares_host_memory));

    /* With no device behind it, only the cache can answer. */
    struct rig absent = *rig;
    absent.handle.id = NULL;
    struct device_rates second = rates_at_start(&absent);
    assert_memory_equal(&first, &second, sizeof first);
}

static void rates_that_were_too_low_are_mended_for_the_next_start(void **state)
{
    /* Another clock makes it another kind of device, for which nothing is kept yet. */
    struct rig rig = *(struct rig *)*state;
    rig.handle.caps.clock_mhz++;
    struct device_handle spoilt = rig.handle;
    spoilt.caps.rates = (struct device_rates){{1e-4F, 1e-4F, 1e6F, 1e-4F}};
    struct device_counters counters = {0};
    struct error err;
    struct context *context = context_open(&spoilt, rig.cache_dir, &counters, &err);
    assert_non_null(context);
    rates_review(context, rig.cache_dir);
    assert_memory_equal(&context_caps(context)->rates, &spoilt.caps.rates, sizeof spoilt.caps.rates);
    context_close(context);

    struct device_rates next = rates_at_start(&rig);
    assert_true(next.of[RATE_F32] >= 1 && next.of[RATE_MEMORY] > 0.01F);
    assert_true(next.of[RATE_I32] == 1e6F);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(noise_does_not_change_rates),
                                       cmocka_unit_test(every_start_gets_the_rates_of_the_first),
                                       cmocka_unit_test(rates_that_were_too_low_are_mended_for_the_next_start)};
    return cmocka_run_group_tests_name("rates", tests, set_up, tear_down) != 0;
}
