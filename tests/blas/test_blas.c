/* The reference BLAS testers (Debian's libblas-test, or those in BLAS_TESTERS), with the daemon as their gemm. */
#include "support/suite.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The testers go up to 65. They try each size as m, n and k, with 3 x 3 transposes and 3 x 3 scalars. */
#define SIZES "0 1 3 16 65"
enum { SIZE_COUNT = 5, CALL_COUNT = SIZE_COUNT * SIZE_COUNT * SIZE_COUNT * 81 };

static const char *find_tester(char letter)
{
    const char *folder = getenv("BLAS_TESTERS");
    return files_matching(text("%s/xblat3%c", folder ? folder : "/usr/lib/*/blas", letter))[0];
}

/* Error exits are left out: they test a library's own argument checks. Routines that are not listed are not run. */
static const char *tester_input(char letter)
{
    const char *scalars = strchr("cz", letter) ? "(0.0,0.0) (1.0,0.0) (-0.6,1.4)" : "0.0 1.0 -0.6";
    return text("'summary'\n7\n'snapshot'\n-1\nF\nF\nF\n16.0\n%d\n" SIZES "\n3\n%s\n3\n%s\n%cGEMM  T\n", SIZE_COUNT,
                scalars, scalars, toupper(letter));
}

static void run_tester(const char *tester, const char *folder, const struct daemon *daemon)
{
    const char *const *env =
        LIST(text("LD_PRELOAD=%s/tests/blas/shim.so", build_folder()), text("BLAS_SHIM_URL=%s", daemon->url));
    pid_t pid = fork();
    if (pid == 0) {
        if (chdir(folder) == 0 && freopen("input", "r", stdin))
            execle(tester, tester, NULL, env);
        _exit(127);
    }
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

static void expect_gemm_passes(char letter, enum type type)
{
    struct daemon *daemon = shared_daemon();
    const char *tester = find_tester(letter);
    skip_unless(tester, "libblas-test");
    skip_unless(daemon_device(daemon).has_type[type], "a device with f64");
    const char *folder = temp_folder();
    file_write(text("%s/input", folder), bytes_of(tester_input(letter)));
    int64_t jobs_before = daemon_status(daemon, "jobs_done");
    run_tester(tester, folder, daemon);
    expect_text(file_read(text("%s/summary", folder)).data,
                text("%cGEMM  PASSED THE COMPUTATIONAL TESTS (%6d CALLS)", toupper(letter), CALL_COUNT));
    assert_int_equal(daemon_status(daemon, "jobs_done") - jobs_before, CALL_COUNT);
}

TEST(sgemm)
{
    expect_gemm_passes('s', F32);
}

TEST(dgemm)
{
    expect_gemm_passes('d', F64);
}

TEST(cgemm)
{
    expect_gemm_passes('c', C64);
}

TEST(zgemm)
{
    expect_gemm_passes('z', C128);
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(sgemm), cmocka_unit_test(dgemm), cmocka_unit_test(cgemm),
                     cmocka_unit_test(zgemm));
}
