/* The tuner and the benchmarks as their users run them. Nothing here depends on how fast anything is. */
#include <stdlib.h>
#include <string.h>

#include "support/suite.h"

/* Runs a program of the build to its end, and returns what it printed. */
static const char *run(const char *program, const char *const *flags, int expected_status)
{
    struct daemon *process =
        daemon_spawn((struct daemon_options){.program = text("%s/%s", build_folder(), program), .flags = flags});
    while (daemon_is_running(process))
        sleep_ms(20);
    if (process->exit_status != expected_status)
        fail_with("%s exited with %d:\n%s", program, process->exit_status, daemon_log_tail(process));
    return daemon_log(process);
}

static const char *temp_file(const char *contents)
{
    return file_write(text("%s/file", temp_folder()), bytes_of(contents));
}

static const char *kernel_chosen_by(const struct daemon *daemon)
{
    uint64_t seed = 1;
    return reply_header(check_product(daemon, product_random(F32, 150, 130, 110, &seed), ""), "Matmul-Kernel");
}

TEST(tuning_writes_a_table_that_the_daemon_uses)
{
    const char *other = "[kept]\ndevice = some other card\nnaive.f32 = 0.125\n";
    const char *path = temp_file(other);
    const char *output = run("matmuld", LIST("--tune", "--tuning-file", path), 0);
    expect_text(output, "wrote ");
    assert_null(strstr(output, "failed"));
    assert_null(strchr(output, '\r')); /* no progress bar, since it is not a terminal */
    assert_null(files_matching(text("%s.*", path))[0]);

    const char *table = file_read(path).data;
    assert_memory_equal(table, other, strlen(other));
    const char *line = strstr(table + strlen(other), "\nnaive.f32 ");
    assert_non_null(line);
    assert_true(strtod(strchr(line, '=') + 1, NULL) > 0);
    expect_text(line, "GFLOP/s");

    struct daemon *daemon = DAEMON(.flags = LIST("--tuning-file", path));
    daemon_wait_log(daemon, "applies to");
    assert_non_null(kernel_chosen_by(daemon));
}

TEST(a_factor_changes_the_choice_of_kernel)
{
    const char *slow = temp_file("naive.f32 = 1e-9\n");
    const char *fast = temp_file("naive.f32 = 1e9\n");
    assert_string_not_equal(kernel_chosen_by(DAEMON(.flags = LIST("--tuning-file", slow))), "naive");
    assert_string_equal(kernel_chosen_by(DAEMON(.flags = LIST("--tuning-file", fast))), "naive");
}

TEST(a_damaged_table_is_logged_and_ignored_whole)
{
    const char *path = temp_file("[mine]\nnaive.f32 = 1e9\nnaive.f64 = quick\n");
    struct daemon *daemon = DAEMON(.flags = LIST("--tuning-file", path));
    expect_text(daemon_wait_log(daemon, "ignoring tuning file"), "line 3: naive.f64");
    assert_string_not_equal(kernel_chosen_by(daemon), "naive");
}

TEST(tuning_refuses_at_once_what_it_could_not_save)
{
    const char *settings = "listen = 127.0.0.1:8080\n";
    const char *path = temp_file(settings);
    expect_text(run("matmuld", LIST("--tune", "--tuning-file", path), 1), "line 1");
    assert_string_equal(file_read(path).data, settings);
    expect_text(run("matmuld", LIST("--tune", "--tuning-file", text("%s/below/a/file", path)), 1), "Not a directory");
    expect_text(run("matmuld", LIST("--tune", "--tuning-file", "none"), 1), "tuning_file");
}

TEST(the_benchmark_measures_a_table_of_shapes)
{
    const char *shapes = temp_file("mine\t3\t40\t50\t60\t1\t0\t1\r\n");
    const char *figures = temp_file("");
    const char *const *flags = LIST("--device", "0", "--shapes", shapes, "--figures", figures, "--rows", "mine",
                                    "--modes", "f32", "--rounds", "1", "--no-clblast", "--sections", "kernels");
    expect_text(run("tests/bench/bench", flags, 0), "| mine | 3 of 40 × 50 × 60, aᵀ |");
    expect_text(file_read(figures).data, "\tkernels\tmine\tf32\tmatmuld\t");
    expect_text(run("tests/bench/bench", LIST("--shapes", temp_file("# none\nmine 1 2\n")), 1), "line 2");
}

TEST(a_crowd_keeps_each_reply_with_its_own_body)
{
    const char *folder = temp_folder(), *bodies = temp_file("{\"a\": [0]}{\"a\": [1]}{\"a\": [2]}{\"a\": [3]}");
    struct daemon *daemon = DAEMON();
    const char *port = text("%d", daemon->port);
    expect_status(http_put(daemon, "/v1/matrices/w", bytes_of("[[7]]")), 201);
    run("tests/bench/crowd", LIST(port, "/v1/matmul?b=w", bodies, "4", "4", "2", "0.1", folder), 0);
    for (int body = 0; body < 4; body++)
        expect_text(file_read(text("%s/reply-%d", folder, body)).data, text("[%d]}", 7 * body));
    assert_true(file_read(text("%s/times-1", folder)).size >= 2 * sizeof(float));
    expect_text(run("tests/bench/crowd", LIST(port, "/v1/matmul?b=x", bodies, "4", "4", "2", "0.1", folder), 1), "404");
}

TEST(recipe_bench_checks_a_recipe)
{
    const char *output = run("recipe-bench", LIST("--device", "0", "--recipe", "naive", "2x9x7x5:tn"), 0);
    expect_text(output, "* naive");
    expect_text(run("recipe-bench", LIST("9x7"), 1), "'9x7' is not a shape");
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(tuning_writes_a_table_that_the_daemon_uses),
                     cmocka_unit_test(a_factor_changes_the_choice_of_kernel),
                     cmocka_unit_test(a_damaged_table_is_logged_and_ignored_whole),
                     cmocka_unit_test(tuning_refuses_at_once_what_it_could_not_save),
                     cmocka_unit_test(the_benchmark_measures_a_table_of_shapes),
                     cmocka_unit_test(a_crowd_keeps_each_reply_with_its_own_body),
                     cmocka_unit_test(recipe_bench_checks_a_recipe));
}
