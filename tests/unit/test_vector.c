/* The vector recipes as other processors get them: narrower vectors, less local memory, more cores. Any CPU device
   runs those kernels, and so does Oclgrind. EVERY_DTYPE=1 tries all types on each processor. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/random.h"
#include "device/device.h"
#include "device/direct.h"
#include "recipes/cpu/vector_schedule.h"
#include "unit/recipe_cases.h"
#include "unit/recipe_exactness.h"

struct processor {
    const char *name;
    int vector_floats, compute_units;
    int64_t local_mem_bytes;
    unsigned cpu_features;
    /* Each type costs several compiles, so they are shared out. The second set is only for the recipes that need one of
       the features. */
    unsigned dtypes, feature_dtypes;
};

enum { BF16 = DTYPE_BIT(DTYPE_BF16), I8 = DTYPE_BIT(DTYPE_I8) };

/* At 128 bits the kernels spell out what the instructions do, so any host can try their layouts. */
static const struct processor processors[] = {
    {"avx512", 16, 3, 32 << 10, 0, BF16, 0},
    {"avx2", 8, 64, 32 << 10, CPU_I16_PAIRS, DTYPE_BIT(DTYPE_F32) | DTYPE_BIT(DTYPE_C64), I8},
    {"neon", 4, 6, 64 << 10, 0, DTYPE_BIT(DTYPE_C128), 0},
    {"dots", 4, 2, 32 << 10, CPU_I8_DOTS | CPU_BF16_DOTS, 0, BF16 | I8},
    {"amx", 4, 2, 32 << 10, CPU_AMX, 0, I8},
};

static struct device_caps caps_of(const struct processor *processor, struct device_caps caps)
{
    caps.type = DEVICE_TYPE_CPU;
    caps.vector_floats = processor->vector_floats;
    caps.cpu_features = processor->cpu_features;
    caps.compute_units = processor->compute_units;
    caps.local_mem_bytes = min_i64(caps.local_mem_bytes, processor->local_mem_bytes);
    return caps;
}

static struct blob *random_blob(enum dtype dtype, int64_t count, uint64_t seed)
{
    struct error err;
    struct blob *blob = blob_allocate(&heap_allocator, (size_t)count * dtype_size(dtype), &err);
    assert_non_null(blob);
    for (int64_t i = 0; i < count; i++) {
        struct scalar value = {.re = random_signed_unit(&seed)};
        value.im = dtype_is_complex(dtype) ? random_signed_unit(&seed) : 0;
        assert_true(dtype_store(dtype, blob->data, i, value));
    }
    return blob;
}

/* A batch is cut into other tasks than one product is. That must not show in the bits. */
static void test_batch_keeps_bits(void **state)
{
    const struct subject *subject = *state;
    const struct recipe *recipe = subject->recipe;
    enum dtype out_dtype = dtype_accumulator(subject->dtype);
    struct gemm gemm = gemm_dense(subject->dtype, out_dtype, (struct gemm_shape){3, 11, 61, 70}, false, false);
    if (isinf(recipe->estimate_s(recipe, &gemm, device_caps(subject->device))))
        gemm = gemm_dense(subject->dtype, out_dtype, (struct gemm_shape){3, 50, 37, 20}, false, false);
    gemm.alpha = (struct scalar){.re = 0.3};
    gemm.beta = (struct scalar){.re = -0.7};

    int64_t out_count = gemm.batch * gemm.m * gemm.n;
    struct direct_run direct = {.recipe = recipe,
                                .gemm = &gemm,
                                .blobs = {random_blob(gemm.dtype, gemm.batch * gemm.m * gemm.k, 1),
                                          random_blob(gemm.dtype, gemm.batch * gemm.k * gemm.n, 2),
                                          random_blob(out_dtype, out_count, 3), random_blob(out_dtype, out_count, 4)}};
    struct error err;
    assert_true(direct_run(subject->device, &direct, &err));
    struct blob *in_batch = direct.blobs[DENSE_OUT];
    direct.blobs[DENSE_OUT] = random_blob(out_dtype, out_count, 5);
    gemm.batch = 1;
    assert_true(direct_run(subject->device, &direct, &err));

    assert_memory_equal(in_batch->data, direct.blobs[DENSE_OUT]->data,
                        (size_t)(gemm.m * gemm.n) * dtype_size(out_dtype));
    blob_release(in_batch);
    for (int id = DENSE_A; id <= DENSE_OUT; id++)
        blob_release(direct.blobs[id]);
}

enum { PAUSED_LAUNCHES = 600, BOOKMARK_INTS = 8 };

/* Repeats the launch that can pause, on bookmarks in DENSE_C's place. */
static void repeat_pausing_launch(struct plan *plan, int64_t *bookmark_count)
{
    plan->buffers[DENSE_C].role = BUFFER_UPDATED;
    struct launch launches[3];
    int count = plan->launch_count;
    assert_in_range(count, 1, COUNT_OF(launches));
    memcpy(launches, plan->launches, (size_t)count * sizeof *launches);
    plan->launch_count = 0;
    for (struct launch *launch = launches; launch < launches + count; launch++) {
        *bookmark_count = max_i64(*bookmark_count, launch->bookmark_count);
        for (int i = 0; i < launch->arg_count; i++)
            if (launch->args[i].buffer == LAUNCH_PAUSE)
                launch->args[i].buffer = DENSE_C;
        for (int i = 0; i < (launch->bookmark_count ? PAUSED_LAUNCHES : 1); i++)
            *plan_launch(plan, launch->program, launch->kernel) = *launch;
    }
}

/* Asked to pause from the start, each launch takes one step. */
static void test_pausing_keeps_bits(void **state)
{
    const struct subject *subject = *state;
    const struct recipe *recipe = subject->recipe;
    const struct device_caps *caps = device_caps(subject->device);
    static const struct gemm_shape shapes[] = {{2, 40, 70, 150}, {3, 11, 61, 1100}, {1100, 5, 7, 6}};
    struct gemm gemm = {0};
    for (size_t i = 0; i < COUNT_OF(shapes) && (i == 0 || isinf(recipe->estimate_s(recipe, &gemm, caps))); i++)
        gemm = gemm_dense(subject->dtype, subject->dtype, shapes[i], false, false);
    int64_t out_count = gemm.batch * gemm.m * gemm.n, bookmark_count = 0;
    struct direct_run direct = {.recipe = recipe,
                                .gemm = &gemm,
                                .blobs = {random_blob(gemm.dtype, gemm.batch * gemm.m * gemm.k, 1),
                                          random_blob(gemm.dtype, gemm.batch * gemm.k * gemm.n, 2),
                                          random_blob(DTYPE_F32, 1 << 14, 3), random_blob(gemm.dtype, out_count, 4)}};
    struct error err;
    assert_true(direct_run(subject->device, &direct, &err));
    struct blob *unpaused = direct.blobs[DENSE_OUT];
    direct.blobs[DENSE_OUT] = random_blob(gemm.dtype, out_count, 5);

    struct plan plan;
    recipe_plan_dense(recipe, &gemm, caps, direct.blobs, &plan);
    repeat_pausing_launch(&plan, &bookmark_count);
    assert_in_range(bookmark_count, 1, (1 << 14) / BOOKMARK_INTS - 1);
    int32_t *pause = memset(direct.blobs[DENSE_C]->data, 0, direct.blobs[DENSE_C]->size_bytes);
    pause[0] = true;
    struct plan_runner runner = direct_runner(subject->device);
    assert_true(runner.run(runner.context, &plan, direct.blobs, &direct.status, &err));

    assert_true(pause[1]);
    assert_memory_equal(unpaused->data, direct.blobs[DENSE_OUT]->data, unpaused->size_bytes);
    plan_release(&plan);
    blob_release(unpaused);
    for (int id = DENSE_A; id <= DENSE_OUT; id++)
        blob_release(direct.blobs[id]);
}

static void test_every_core_gets_work(void **state)
{
    (void)state;
    static const struct {
        enum vector_kernel kernel;
        struct gemm_shape shape;
    } cases[] = {{VECTOR_PACKED, {1, 3000, 2000, 1000}},
                 {VECTOR_PACKED, {1, 40, 50, 4000000}},
                 {VECTOR_ROWS, {1, 2, 100, 4000000}},
                 {VECTOR_DOTS, {1, 50000, 1, 3000}},
                 {VECTOR_SMALL, {1000000, 5, 6, 7}}};
    static const int core_counts[] = {1, 2, 6, 13, 64};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (size_t j = 0; j < COUNT_OF(core_counts); j++) {
            struct processor processor = {
                .vector_floats = 8, .compute_units = core_counts[j], .local_mem_bytes = 1 << 19};
            struct device_caps caps =
                caps_of(&processor, (struct device_caps){.clock_mhz = 3000, .local_mem_bytes = INT64_MAX});
            struct gemm gemm = gemm_dense(DTYPE_F32, DTYPE_F32, cases[i].shape, false, false);
            struct vector_build build = vector_build(cases[i].kernel, BY_LANES, DTYPE_F32, &caps);
            int64_t tasks = vector_schedule(&build, true, &gemm, &caps).groups;
            assert_true(10 * tasks >= 9 * round_up(tasks, caps.compute_units));
        }
}

struct suite {
    struct subject subjects[COUNT_OF(processors) * RECIPE_MAX_COUNT * DTYPE_COMPUTABLE_END];
    struct CMUnitTest tests[COUNT_OF(processors) * RECIPE_MAX_COUNT * DTYPE_COMPUTABLE_END + 1];
    size_t count;
};

static void add_test(struct suite *suite, struct subject subject, const char *prefix, CMUnitTestFunction function)
{
    struct subject *kept = &suite->subjects[suite->count];
    *kept = subject;
    (void)snprintf(kept->name, sizeof kept->name, "%s %s %s%s", prefix, subject.recipe->kernel.name,
                   dtype_name(subject.dtype),
                   function == test_batch_keeps_bits     ? " in a batch"
                   : function == test_pausing_keeps_bits ? " paused"
                   : function == test_exact_cases        ? " exactly"
                                                         : "");
    suite->tests[suite->count++] =
        (struct CMUnitTest){.name = kept->name, .test_func = function, .initial_state = kept};
}

static void add_tests(struct suite *suite, const struct processor *processor, struct device *device)
{
    struct device_caps featureless = *device_caps(device);
    featureless.cpu_features = 0;
    for (int i = 0; i < recipe_count(); i++)
        for (enum dtype dtype = DTYPE_F16; dtype < DTYPE_COMPUTABLE_END; dtype++) {
            struct subject subject = {.device = device, .recipe = recipe_at(i), .dtype = dtype, .skips_halves = true};
            unsigned dtypes =
                recipe_runs_on(subject.recipe, &featureless, dtype) ? processor->dtypes : processor->feature_dtypes;
            if (subject.recipe->kernel.family != FAMILY_VECTOR ||
                !(dtypes & DTYPE_BIT(dtype) || getenv("EVERY_DTYPE")) ||
                !recipe_runs_on(subject.recipe, device_caps(device), dtype))
                continue;
            add_test(suite, subject, processor->name, test_recipe);
            /* Comparing bits would take Oclgrind minutes. */
            if (strstr(featureless.name, "Oclgrind"))
                continue;
            if (has_own_arithmetic(&subject))
                add_test(suite, subject, processor->name, test_exact_cases);
            if (subject.recipe->batchable && !dtype_is_integer(dtype))
                add_test(suite, subject, processor->name, test_batch_keeps_bits);
            if (subject.recipe->batchable && dtype == DTYPE_F32)
                add_test(suite, subject, processor->name, test_pausing_keeps_bits);
        }
}

static void test_on_a_cpu_device(void **state)
{
    (void)state;
    skip();
}

static const struct device_handle *find_cpu(void)
{
    static struct device_handle handles[DEVICE_MAX_COUNT];
    for (int i = 0, count = device_discover(handles); i < count; i++)
        if (handles[i].caps.type == DEVICE_TYPE_CPU || strstr(handles[i].caps.name, "Oclgrind"))
            return &handles[i];
    return NULL;
}

int main(void)
{
    static struct suite suite = {.tests = {cmocka_unit_test(test_every_core_gets_work)}, .count = 1};
    const struct device_handle *cpu = find_cpu();
    if (!cpu)
        suite.tests[suite.count++] = (struct CMUnitTest)cmocka_unit_test(test_on_a_cpu_device);

    struct device *devices[COUNT_OF(processors)] = {0};
    for (size_t i = 0; cpu && i < COUNT_OF(processors); i++) {
        struct error err;
        struct device_handle handle = {cpu->id, caps_of(&processors[i], cpu->caps)};
        handle.caps.clock_mhz = 10; /* so that even small products are worth cutting into tasks */
        devices[i] = device_open(&handle, getenv("TEST_CACHE_DIR"), &err);
        if (!devices[i]) {
            print_error("%s\n", err.detail);
            return 1;
        }
        add_tests(&suite, &processors[i], devices[i]);
    }
    cmocka_set_test_filter(getenv("TEST_FILTER"));
    int failures = _cmocka_run_group_tests("vector", suite.tests, suite.count, NULL, NULL);
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        device_close(devices[i]);
    return failures != 0;
}
