/* The one header that an API test needs. TEST_FILTER=pattern runs only the tests whose names match. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/arith.h"
#include "support/files.h"
#include "support/reference.h"
#include "support/wait.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* The body of main(): return RUN_TESTS(cmocka_unit_test(one), cmocka_unit_test(two)). After each test its arena is
   released, which stops the daemons that it started. */
#define RUN_TESTS(...) run_suite((struct CMUnitTest[]){__VA_ARGS__}, COUNT_OF(((struct CMUnitTest[]){__VA_ARGS__})))

int run_suite(struct CMUnitTest *tests, size_t count);

/* A daemon with default settings for all of a program's tests. Ask for it first thing in a test. */
struct daemon *shared_daemon(void);

/* TEST_EXHAUSTIVE=1 asks for the variants that cost much and add little. */
bool is_exhaustive(void);

void skip_unless(bool condition, const char *needed);

/* The daemon's first device. */
struct device_info {
    int id;
    bool is_cpu, is_pocl, has_device_enqueue;
    bool is_slow;            /* a CPU, even if it poses as a GPU */
    const char *families[8]; /* ends with NULL */
    bool has_type[TYPE_COUNT];
    int64_t max_work_group_size, local_mem_bytes;
};

struct device_info daemon_device(const struct daemon *daemon);
bool device_has_family(const struct device_info *device, const char *family);
