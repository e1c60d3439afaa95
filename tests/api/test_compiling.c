/* Kernels are built ahead of their jobs, beside other jobs, and with an interim plan meanwhile. */
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/async.h"

static struct product small(enum type type)
{
    uint64_t seed = 1;
    return product_random(type, 3, 4, 5, &seed);
}

static int64_t programs(const struct daemon *daemon)
{
    return daemon_status(daemon, "programs_compiled") + daemon_status(daemon, "programs_loaded");
}

TEST(likely_kernels_are_built_before_any_job_asks)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--warm-up", "true"));
    int64_t at_start = programs(daemon);
    /* The small product is among the first, but other builders go on while it waits for its test. A GPU's first
       products have several programs each. */
    long cores = sysconf(_SC_NPROCESSORS_ONLN), builders = cores < 12 ? cores : 12;
    WAIT_UNTIL(programs(daemon) >= at_start + (builders + 2) * (daemon_device(daemon).is_slow ? 1 : 4));
    struct reply reply = check_product(daemon, small(F32), text("format=json&device=%d", daemon_device(daemon).id));
    assert_true(reply_number(reply, "timings.compile_ms") == 0);
}

enum { ROWS = 700, COLS = 96 };

static struct bytes mask_of(struct shape shape)
{
    struct bytes file = npy_encode(tensor_zeros(I8, shape));
    char *descr = memmem(file.data, file.size, "|i1", 3);
    descr[1] = 'b';
    return file;
}

/* `sent` are the shapes of the operands that the query does not name. */
static void expect_no_wait(const struct daemon *daemon, const char *target, struct shape sent, struct shape also_sent)
{
    uint64_t seed = 1;
    struct bytes body = sent.rank ? npy_encode(tensor_random(F32, sent, &seed)) : bytes_of("");
    if (also_sent.rank)
        body = JOIN(body,
                    strstr(target, "search") ? mask_of(also_sent) : npy_encode(tensor_random(F32, also_sent, &seed)));
    /* A job that names its device takes no interim plan. */
    struct reply reply =
        http_post(daemon, text("/v1/%s&format=none&device=%d", target, daemon_device(daemon).id), body);
    expect_status(reply, 200);
    if (reply_number(reply, "timings.compile_ms") != 0)
        fail_with("%s on (%s) waited for its kernels", target, shape_list(sent));
}

static void expect_usual_calls_ready(const struct daemon *daemon)
{
    const struct shape none = {0};
    expect_no_wait(daemon, "matmul?a=w&b=w&trans_a=true", none, none);
    expect_no_wait(daemon, "einsum?a=w&equation=ij-%3Ej", none, none);
    for (int64_t rows = 1; rows <= 128; rows += 1 + rows / 2) {
        expect_no_wait(daemon, "matmul?b=w", SHAPE(rows, ROWS), none);
        expect_no_wait(daemon, "matmul?a=w", SHAPE(COLS, rows), none);
        expect_no_wait(daemon, "matmul?b=w&trans_b=true&activation=gelu", SHAPE(rows, COLS), SHAPE(ROWS));
        expect_no_wait(daemon, "matmul?b=w&trans_b=true&top_k=3", SHAPE(rows, COLS), none);
        for (const char *const *metric = LIST("dot", "cosine", "l2"); *metric; metric++) {
            expect_no_wait(daemon, text("search?b=w&metric=%s", *metric), SHAPE(rows, COLS), none);
            expect_no_wait(daemon, text("search?b=w&metric=%s", *metric), SHAPE(rows, COLS), SHAPE(ROWS));
        }
    }
}

TEST(the_usual_calls_on_a_stored_matrix_wait_for_nothing_even_after_a_restart)
{
    const char *const *flags = LIST("--warm-up", "true", "--data-dir", temp_folder());
    const char *warm = "has warmed up for f32 matrices of shape (700, 96)";
    struct daemon *daemon = DAEMON(.flags = flags);
    uint64_t seed = 1;
    expect_status(http_put(daemon, "/v1/matrices/w", npy_encode(tensor_random(F32, SHAPE(ROWS, COLS), &seed))), 201);
    daemon_wait_log(daemon, warm);
    expect_usual_calls_ready(daemon);
    daemon_stop(daemon);

    /* Other kernels follow, and the first daemon had no time for those. So the count is read before the log. */
    daemon = DAEMON(.flags = flags);
    for (int64_t count = 0; !strstr(daemon_log(daemon), warm); count = daemon_status(daemon, "programs_compiled")) {
        assert_int_equal(count, 0);
        sleep_ms(10);
    }
    expect_usual_calls_ready(daemon);
}

TEST(a_ready_kernel_serves_in_the_interim_unless_the_device_is_named)
{
    struct daemon *named = DAEMON(), *unnamed = DAEMON();
    skip_unless(daemon_device(named).is_cpu, "a CPU, whose first kernel suits a small product");
    const char *best =
        reply_header(check_product(named, small(F32), text("device=%d", daemon_device(named).id)), "Matmul-Recipe");
    struct reply first = check_product(unnamed, small(F32), "format=json");
    assert_string_not_equal(reply_string(first, "recipe"), best);
    assert_true(reply_number(first, "timings.compile_ms") == 0);
    WAIT_UNTIL(strcmp(reply_header(check_product(unnamed, small(F32), ""), "Matmul-Recipe"), best) == 0);
}

TEST(an_activation_is_a_pass_of_its_own_in_the_interim)
{
    struct daemon *daemon = DAEMON();
    skip_unless(daemon_device(daemon).is_cpu, "a CPU, whose kernels are known to suit these shapes");
    const char *named = text("device=%d", daemon_device(daemon).id);
    struct product product = small(F32);
    check_product(daemon, product, named);
    expect_status(http_post(daemon, text("/v1/add?dtype=f32&%s", named), json("{'a': [1, 2], 'b': [3, 4]}")), 200);
    product.activation = "gelu";
    assert_true(reply_number(check_product(daemon, product, "format=json"), "timings.compile_ms") == 0);
}

/* Zero if the daemon has none. */
static pid_t child_of(const struct daemon *daemon)
{
    glob_t lists;
    pid_t child = 0;
    assert_int_equal(glob(text("/proc/%d/task/*/children", daemon->pid), 0, NULL, &lists), 0);
    for (size_t i = 0; i < lists.gl_pathc && !child; i++) {
        char line[32] = "";
        FILE *list = fopen(lists.gl_pathv[i], "r");
        child = list && fgets(line, sizeof line, list) ? atoi(line) : 0;
        if (list)
            fclose(list);
    }
    globfree(&lists);
    return child;
}

TEST(jobs_run_and_compile_while_another_kernel_is_being_compiled)
{
    skip_unless(daemon_device(shared_daemon()).is_pocl, "PoCL, which compiles in a child process");
    skip_unless(access("/proc/thread-self/children", R_OK) == 0, "a kernel that lists a thread's children");
    struct daemon *daemon = DAEMON(.flags = LIST("--cache-dir", temp_folder()));
    check_product(daemon, small(F32), "kernel=naive");
    pid_t child = child_of(daemon);
    assert_int_not_equal(child, 0);
    kill(child, SIGSTOP);
    const char *job = submit_job(daemon, product_path(small(I64), "kernel=naive&async=true"), product_body(small(I64)));
    check_product(daemon, small(F32), "kernel=naive");
    assert_string_equal(state_of_job(daemon, job), "queued");
    /* Whichever of the two has the stopped child, the other gets a new one. */
    const char *other =
        submit_job(daemon, product_path(small(I32), "kernel=naive&async=true"), product_body(small(I32)));
    WAIT_UNTIL(strcmp(state_of_job(daemon, job), "done") == 0 || strcmp(state_of_job(daemon, other), "done") == 0);
    /* The daemon then compiles for itself. */
    kill(child, SIGKILL);
    await_job(daemon, job);
    expect_product(http_get(daemon, text("%s/result", job)), small(I64));
}

TEST(jobs_that_wait_for_one_program_compile_it_once)
{
    struct daemon *daemon = DAEMON();
    int64_t before = programs(daemon);
    const char *jobs[4];
    for (int i = 0; i < 4; i++)
        jobs[i] = submit_job(daemon, product_path(small(I64), "kernel=naive&async=true"), product_body(small(I64)));
    for (int i = 0; i < 4; i++) {
        await_job(daemon, jobs[i]);
        expect_product(http_get(daemon, text("%s/result", jobs[i])), small(I64));
    }
    assert_int_equal(programs(daemon), before + 1);
}

TEST(a_caller_can_leave_compiling_to_the_background)
{
    const char *const *flags = LIST("--cache-dir", temp_folder());
    const char *path = product_path(small(I64), "kernel=naive&compile=background");
    struct daemon *daemon = DAEMON(.flags = flags);
    expect_error(http_post(daemon, path, product_body(small(I64))), 409, "not_ready", "being compiled");
    WAIT_UNTIL(http_post(daemon, path, product_body(small(I64))).status == 200);
    daemon_stop(daemon);
    /* What is in cache_dir needs no compiler. */
    expect_product(http_post(DAEMON(.flags = flags), path, product_body(small(I64))), small(I64));
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(likely_kernels_are_built_before_any_job_asks),
                     cmocka_unit_test(the_usual_calls_on_a_stored_matrix_wait_for_nothing_even_after_a_restart),
                     cmocka_unit_test(jobs_that_wait_for_one_program_compile_it_once),
                     cmocka_unit_test(a_caller_can_leave_compiling_to_the_background),
                     cmocka_unit_test(an_activation_is_a_pass_of_its_own_in_the_interim),
                     cmocka_unit_test(a_ready_kernel_serves_in_the_interim_unless_the_device_is_named),
                     cmocka_unit_test(jobs_run_and_compile_while_another_kernel_is_being_compiled));
}
