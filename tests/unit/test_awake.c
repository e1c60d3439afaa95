/* Cores are kept awake through a run of short jobs, and at no other time. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sched.h>
#include <unistd.h>

#include "base/clock.h"
#include "device/awake.h"

enum { PATIENCE_MS = 60000, WATCH_MS = 100 };

/* Whether the core is ever awake while work of this length comes at this interval. */
static bool wakes(struct awake *awake, double estimate_s, unsigned interval_us, double within_ms)
{
    for (double until_ms = clock_now_ms() + within_ms; clock_now_ms() < until_ms;) {
        awake_note_work(awake, estimate_s);
        usleep(500);
        bool is_awake = awake_core_count(awake) > 0;
        awake_note_end(awake);
        if (is_awake)
            return true;
        usleep(interval_us);
    }
    return false;
}

static void test_only_a_run_of_short_jobs_keeps_a_core_awake(void **state)
{
    (void)state;
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || !CPU_ISSET(0, &allowed))
        skip();
    struct error err;
    struct awake *awake = awake_create(1, &err);
    assert_non_null(awake);
    assert_false(wakes(awake, 1e-6, 0, WATCH_MS));
    assert_false(wakes(awake, 1, 0, WATCH_MS));
    assert_false(wakes(awake, 1e-3, 10000, WATCH_MS));
    assert_true(wakes(awake, 10e-3, 0, PATIENCE_MS));
    for (double until_ms = clock_now_ms() + PATIENCE_MS; awake_core_count(awake) > 0 && clock_now_ms() < until_ms;)
        usleep(1000);
    assert_int_equal(awake_core_count(awake), 0);
    awake_destroy(awake);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_only_a_run_of_short_jobs_keeps_a_core_awake)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
