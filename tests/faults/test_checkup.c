/* `matmuld --check` and the log of a start, with drivers that are broken in each way. */

#include "faults/rig.h"

static const char driver_source[] = "#include <signal.h>\n"
                                    "#include <unistd.h>\n"
                                    "static int list(void) { ACT; return -1001; }\n"
                                    "void *clGetExtensionFunctionAddress(void) { return list; }\n";

static const char *add_icd(const char *folder, const char *name, const char *contents)
{
    return file_write(text("%s/%s.icd", folder, name), bytes_of(contents));
}

/* A driver with no platform, which first does that when it is asked for one. */
static const char *add_driver(const char *folder, const char *name, const char *act)
{
    const char *library = text("%s/%s.so", folder, name);
    const char *source = file_write(text("%s/%s.c", folder, name), bytes_of(driver_source));
    const char *const *flags = LIST("-shared", "-fPIC", text("-DACT=%s", act), source, "-o", library);
    assert_int_equal(daemon_wait_exit(daemon_spawn((struct daemon_options){.flags = flags, .program = "/usr/bin/cc"})),
                     0);
    add_icd(folder, name, text("%s\n", library));
    return library;
}

static const char *folder_with_pocl(void)
{
    const char *folder = temp_folder();
    add_icd(folder, "pocl", file_read("/etc/OpenCL/vendors/pocl.icd").data);
    return folder;
}

#define VENDORS(place) LIST(text("OCL_ICD_VENDORS=%s", place))

static const char *report_of(struct daemon *process, int expected_status)
{
    while (daemon_is_running(process))
        sleep_ms(20);
    if (process->exit_status != expected_status)
        fail_with("the check exited with %d:\n%s", process->exit_status, daemon_log(process));
    return daemon_log(process);
}

static const char *from(const char *whole, const char *part)
{
    expect_text(whole, part);
    return strstr(whole, part);
}

static const char *check(const char *const *flags, const char *const *env, int expected_status)
{
    return report_of(daemon_spawn((struct daemon_options){.flags = flags, .env = env}), expected_status);
}

TEST(each_driver_that_does_not_load_has_its_reason_in_the_check_and_the_log)
{
    const char *folder = folder_with_pocl();
    add_icd(folder, "absent", "libabsent-opencl.so.1\n");
    add_icd(folder, "empty", "");
    add_icd(folder, "windows", "libpocl.so.2\r\n");
    add_icd(folder, "marked", "\xEF\xBB\xBFlibpocl.so.2\n");
    add_icd(folder, "other", "libm.so.6");
    add_driver(folder, "idle", "");
    const char *report = check(LIST("--check"), VENDORS(folder), 0);
    const char *log = daemon_log(DAEMON(.env = VENDORS(folder)));
    const char *const reasons[][2] = {{"absent", "libabsent-opencl.so.1: cannot open shared object file"},
                                      {"empty", "its first line is empty"},
                                      {"windows", "the loader takes a space, CR or byte order mark"},
                                      {"marked", "the loader takes a space, CR or byte order mark"},
                                      {"other", "its library is not an OpenCL driver"},
                                      {"idle", "it offers no platform (status -1001)"}};
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        expect_text(report, text("%s/%s.icd\n    NOT LOADED: %s", folder, reasons[i][0], reasons[i][1]));
        expect_text(log,
                    text("warning the OpenCL driver %s/%s.icd did not load: %s", folder, reasons[i][0], reasons[i][1]));
    }
    expect_text(report, "pocl.icd\n    loaded, with ");
    expect_text(report, "work-groups up to ");
    expect_text(from(report, "f64  naive  passed"), " GFLOP/s");
    expect_text(report, "Passed, but only a CPU serves.");
    expect_text(log, "only a CPU serves");
    assert_null(strstr(log, "pocl.icd"));
}

TEST(the_check_outlives_a_driver_that_crashes_or_exits)
{
    const char *folder = folder_with_pocl();
    add_driver(folder, "crashing", "raise(SIGILL)");
    add_driver(folder, "leaving", "_exit(0)");
    const char *report = check(LIST("--check"), VENDORS(folder), 1);
    expect_text(report, "crashing.icd\n    FAILED: the driver crashed: Illegal instruction");
    expect_text(report, "leaving.icd\n    FAILED: the driver crashed: it ended the process");
    expect_text(from(report, "pocl.icd alone"), "f32  naive  passed");
    expect_text(report, "would stop the daemon too");
}

TEST(the_check_outlives_a_driver_that_hangs)
{
    const char *folder = temp_folder();
    add_driver(folder, "hanging", "for (;;) pause()");
    expect_text(check(LIST("--check", "--watchdog-s", "1"), VENDORS(folder), 1), "hung for 1 s");
}

TEST(drivers_are_looked_for_where_the_loader_looks)
{
    const char *folder = temp_folder(), *library = add_driver(folder, "idle", ""), *icd = text("%s/idle.icd", folder);
    const char *path = text("OPENCL_VENDOR_PATH=%s", folder), *reason = "\n    NOT LOADED: it offers no platform";
    const char *const *const ways[] = {VENDORS(icd), LIST(path, "OCL_ICD_VENDORS="),
                                       LIST(path, "OCL_ICD_VENDORS=idle.icd")};
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        expect_text(check(LIST("--check"), ways[i], 1), text("  %s%s", icd, reason));
    expect_text(check(LIST("--check"), VENDORS(library), 1), text("  %s%s", library, reason));
    expect_text(check(LIST("--check"), VENDORS(temp_folder()), 1), "has no .icd file");
    expect_text(check(LIST("--check"), LIST("OPENCL_VENDOR_PATH=/absent", "OCL_ICD_VENDORS"), 1),
                "cannot read /absent");
    expect_text(check(LIST("--check", "--devices", "gpu"), VENDORS(folder_with_pocl()), 1), "'gpu' matches no device");
}

TEST(a_device_or_a_kernel_that_computes_wrongly_fails_the_check)
{
    struct rig rig = rig_create();
    rig.board->wrong_results = VICTIMS_ALL;
    rig_spawn(&rig, LIST("--check"), NULL);
    expect_text(from(report_of(rig.daemon, 1), "failed its self-test"), "FAILED: it did not pass");

    rig = rig_create();
    rig.board->wrong_results = VICTIMS_ALL_BUT_NAIVE;
    rig_spawn(&rig, LIST("--check"), NULL);
    expect_text(from(report_of(rig.daemon, 1), "f32  naive  passed"), "FAILED: ");
}

TEST(the_check_goes_on_after_a_device_that_crashes)
{
    struct rig rig = rig_create();
    rig.board->poses_as_gpu = true; /* whose rates are measured in the check's own process */
    strcpy(rig.board->crashing_device, "-");
    rig_spawn(&rig, LIST("--check", "--devices", "all"), "POCL_DEVICES=pthread pthread");
    const char *crash = "FAILED: the driver crashed";
    expect_text(from(from(from(report_of(rig.daemon, 1), "Set: POCL_DEVICES"), crash), "  1: "), crash);
}

TEST(the_log_warns_of_a_lone_cpu_unless_a_gpu_serves)
{
    const char *folder = folder_with_pocl();
    expect_text(daemon_log(DAEMON(.env = LIST(VENDORS(folder)[0], "MATMULD_DEVICES"))), "warning only a CPU serves");
    struct rig rig = rig_create();
    rig.board->poses_as_gpu = true;
    rig.board->local_mem_bytes = 1024;
    rig_start(&rig, NULL, NULL);
    assert_null(strstr(daemon_log(rig.daemon), "only a CPU"));
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(each_driver_that_does_not_load_has_its_reason_in_the_check_and_the_log),
                     cmocka_unit_test(the_check_outlives_a_driver_that_crashes_or_exits),
                     cmocka_unit_test(the_check_outlives_a_driver_that_hangs),
                     cmocka_unit_test(drivers_are_looked_for_where_the_loader_looks),
                     cmocka_unit_test(a_device_or_a_kernel_that_computes_wrongly_fails_the_check),
                     cmocka_unit_test(the_check_goes_on_after_a_device_that_crashes),
                     cmocka_unit_test(the_log_warns_of_a_lone_cpu_unless_a_gpu_serves));
}
