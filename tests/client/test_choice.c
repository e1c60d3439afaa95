/* Which calls `matmul run` sends, for a program and a daemon whose speeds the test makes up. Each type has rates of its
 * own, so each test takes a fresh one. */
#include <sys/syscall.h>
#include <unistd.h>

#include "blas/stand_in.h"
#include "support/suite.h"

enum { TIMED_CALL_COUNT = 8, CALL_COUNT = 200 };

struct stand_in_settings settings;

static time_t skipped_s;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int status = (int)syscall(SYS_clock_gettime, clock, now);
    now->tv_sec += skipped_s;
    return status;
}

struct speeds {
    double own_ms, sent_ms, kernel_ms;
};

static bool make_call(const struct matmul_gemm *gemm, struct speeds speeds)
{
    const struct matmul_reply timings = {.kernel_ms = speeds.kernel_ms, .total_ms = speeds.sent_ms};
    bool is_sent = choice_is_to_send(gemm);
    if (is_sent)
        choice_note_sent(gemm, 1e-3 * speeds.sent_ms, &timings);
    else
        choice_note_kept(gemm, 1e-3 * speeds.own_ms);
    return is_sent;
}

static int count_sent_calls(enum matmul_dtype dtype, struct speeds speeds)
{
    const struct matmul_gemm gemm = {.dtype = dtype, .m = 4096, .n = 4000, .k = 4100, .part = MATMUL_WHOLE};
    /* Until the program's BLAS has been timed, the choice depends on this machine's cores. */
    for (int call = 0; call < TIMED_CALL_COUNT; call++)
        choice_note_kept(&gemm, 1e-3 * speeds.own_ms);
    int sent_count = 0;
    for (int call = 0; call < CALL_COUNT; call++)
        sent_count += make_call(&gemm, speeds);
    return sent_count;
}

TEST(a_gpu_is_used_beside_a_fast_blas_until_it_is_busy)
{
    settings.daemon_flops_per_s = 1e9 * GPU_GFLOPS;
    struct speeds speeds = {.own_ms = 55, .sent_ms = 20, .kernel_ms = 0.6};
    assert_in_range(count_sent_calls(MATMUL_F32, speeds), 0.9 * CALL_COUNT, CALL_COUNT - 1);
    speeds.sent_ms = 90;
    assert_in_range(count_sent_calls(MATMUL_F32, speeds), 1, CALL_COUNT / 10);
}

TEST(a_gpu_that_proves_slower_is_left_alone)
{
    settings.daemon_flops_per_s = 1e9 * GPU_GFLOPS;
    int sent_count = count_sent_calls(MATMUL_F64, (struct speeds){.own_ms = 140, .sent_ms = 400, .kernel_ms = 300});
    assert_in_range(sent_count, 1, 4);
}

TEST(a_gpu_that_was_busy_at_first_is_tried_again)
{
    settings.daemon_flops_per_s = 1e9 * GPU_GFLOPS;
    struct speeds speeds = {.own_ms = 500, .sent_ms = 700, .kernel_ms = 10};
    assert_in_range(count_sent_calls(MATMUL_C128, speeds), 1, CALL_COUNT / 20);
    speeds.sent_ms = 50;
    assert_in_range(count_sent_calls(MATMUL_C128, speeds), 0.7 * CALL_COUNT, CALL_COUNT);
}

TEST(short_calls_do_not_erase_what_long_ones_taught)
{
    settings.daemon_flops_per_s = 1e9 * GPU_GFLOPS;
    const struct matmul_gemm square = {.dtype = MATMUL_F16, .m = 2048, .n = 2000, .k = 2100};
    const struct matmul_gemm shallow = {.dtype = MATMUL_F16, .m = 32768, .n = 32000, .k = 64};
    int shallow_sent_count = 0;
    for (int round = 0; round < CALL_COUNT; round++) {
        make_call(&square, (struct speeds){.own_ms = 57, .sent_ms = 27, .kernel_ms = 1.7});
        for (int call = 0; call < 3; call++)
            shallow_sent_count += make_call(&shallow, (struct speeds){.own_ms = 450, .sent_ms = 2100, .kernel_ms = 13});
    }
    assert_in_range(shallow_sent_count, 1, CALL_COUNT / 20);
}

TEST(a_gpu_is_not_judged_while_the_programs_threads_spin)
{
    settings.daemon_flops_per_s = 1e9 * GPU_GFLOPS;
    const struct matmul_gemm gemm = {.dtype = MATMUL_BF16, .m = 2048, .n = 2000, .k = 2100};
    for (int call = 0; call < 3 * TIMED_CALL_COUNT; call++)
        choice_note_kept(&gemm, 13e-3);
    double spinning_ms = 100;
    int sent_count = 0;
    for (int call = 0; call < 10 * CALL_COUNT; call++) {
        struct speeds speeds = {.own_ms = 13, .sent_ms = spinning_ms > 0 ? 16 : 4, .kernel_ms = 0.1};
        bool is_sent = make_call(&gemm, speeds);
        spinning_ms = is_sent ? spinning_ms - speeds.sent_ms : 100;
        sent_count += is_sent;
    }
    assert_in_range(sent_count, 9.5 * CALL_COUNT, 10 * CALL_COUNT - 1);
}

TEST(a_daemon_no_faster_than_the_program_is_never_tried)
{
    settings.daemon_flops_per_s = 100e9;
    assert_int_equal(count_sent_calls(MATMUL_C64, (struct speeds){.own_ms = 4000, .sent_ms = 4100}), 0);
}

TEST(long_calls_whose_results_are_never_usable_waste_little)
{
    enum { OWN_S = 20, SENT_S = 15 };
    settings.daemon_flops_per_s = 1e9 * GPU_GFLOPS;
    const struct matmul_gemm gemm = {.dtype = MATMUL_I8, .m = 16384, .n = 16000, .k = 16100};
    choice_note_kept(&gemm, OWN_S);
    int wasted_s = 0;
    for (int call = 0; call < CALL_COUNT; call++) {
        if (choice_is_to_send(&gemm)) {
            wasted_s += SENT_S;
            skipped_s += SENT_S;
            choice_note_failure(true, SENT_S);
        }
        skipped_s += OWN_S;
        choice_note_kept(&gemm, OWN_S);
    }
    assert_in_range(wasted_s, 2 * SENT_S, CALL_COUNT * OWN_S / 25);
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(a_gpu_is_used_beside_a_fast_blas_until_it_is_busy),
                     cmocka_unit_test(a_gpu_that_proves_slower_is_left_alone),
                     cmocka_unit_test(a_gpu_that_was_busy_at_first_is_tried_again),
                     cmocka_unit_test(short_calls_do_not_erase_what_long_ones_taught),
                     cmocka_unit_test(a_gpu_is_not_judged_while_the_programs_threads_spin),
                     cmocka_unit_test(a_daemon_no_faster_than_the_program_is_never_tried),
                     cmocka_unit_test(long_calls_whose_results_are_never_usable_waste_little));
}
