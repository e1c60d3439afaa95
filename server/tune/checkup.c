/* Drivers crash and hang, so all that calls one runs in a child process. */
#include "tune/checkup.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <math.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arith.h"
#include "opencl/compile_apart.h"
#include "opencl/icd.h"
#include "opencl/pocl.h"
#include "tune/measure.h"

/* In memory that the children share. */
struct checkup {
    const char *devices, *cache_dir;
    double watchdog_s;
    bool has_finished, has_devices; /* of the latest child */
    bool has_gpu, has_failed;
    const char *driver;
    int next_id;
};

static void fail(struct checkup *checkup, const char *reason)
{
    printf("    FAILED: %s\n", reason);
    checkup->has_failed = true;
}

static void wind_watchdog(const struct checkup *checkup)
{
    alarm((unsigned)ceil(checkup->watchdog_s));
}

/* False, once it has said why, if the work did not get to its end. */
static bool run_apart(struct checkup *checkup, void (*work)(struct checkup *))
{
    checkup->has_finished = checkup->has_devices = false;
    int status = 0;
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        wind_watchdog(checkup);
        work(checkup);
        checkup->has_finished = true;
        _exit(EXIT_SUCCESS);
    }
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        printf("    FAILED: cannot run a process: %s\n", strerror(errno));
    else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        printf("    FAILED: the driver hung for %g s, which is watchdog_s\n", checkup->watchdog_s);
    else if (!checkup->has_finished)
        printf("    FAILED: the driver crashed: %s\n",
               WIFSIGNALED(status) ? sigdescr_np(WTERMSIG(status)) : "it ended the process");
    checkup->has_failed |= !checkup->has_finished;
    return checkup->has_finished;
}

static void print_environment(void)
{
    static const char *const prefixes[] = {"OCL_ICD_",        "OPENCL_",      "CUDA_VISIBLE_",
                                           "NVIDIA_VISIBLE_", "ROCR_VISIBLE", "NVIDIA_DRIVER",
                                           "GPU_DEVICE_",     "RUSTICL_",     "POCL_DEVICES"};
    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < COUNT_OF(prefixes); i++)
            if (strncmp(*variable, prefixes[i], strlen(prefixes[i])) == 0)
                printf("Set: %s\n", *variable);
}

static void check_driver(struct checkup *checkup)
{
    struct device_handle handles[DEVICE_MAX_COUNT];
    struct error err;
    setenv("OCL_ICD_VENDORS", checkup->driver, 1);
    pocl_take_folder(checkup->cache_dir);
    int count = device_discover(handles);
    checkup->has_devices = count > 0;
    for (int i = 0; i < count; i++)
        printf("    loaded, with %s (%s)\n", handles[i].caps.name, device_type_name(handles[i].caps.type));
    if (count == 0 && icd_load(checkup->driver, &err))
        puts("    loaded, but it finds no usable device");
    else if (count == 0)
        printf("    NOT LOADED: %s\n", err.detail);
}

void checkup_print_nodes(FILE *out, const char *dev_folder)
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/{nvidia[0-9]*,nvidiactl,nvidia-uvm,kfd,dri/renderD*,dxg,mali*}", dev_folder);
    glob_t nodes = {0};
    (void)glob(pattern, GLOB_BRACE, NULL, &nodes);
    fprintf(out, "Device nodes, for user %u\n%s", geteuid(),
            nodes.gl_pathc ? ""
                           : "  none: there is no GPU, its kernel module is not loaded, or a container hides it\n");
    for (size_t i = 0; i < nodes.gl_pathc; i++) {
        const char *path = nodes.gl_pathv[i];
        struct stat status = {0};
        (void)stat(path, &status);
        const struct passwd *owner = getpwuid(status.st_uid);
        const struct group *group = getgrgid(status.st_gid);
        fprintf(out, "  %s, mode %04o, owner %s (%u), group %s (%u): ", path, status.st_mode & ALLPERMS,
                owner ? owner->pw_name : "?", status.st_uid, group ? group->gr_name : "?", status.st_gid);
        if (faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) == 0)
            fputs("can be read and written\n", out);
        else
            fprintf(out, "CLOSED: %s\n", strerror(errno));
    }
    globfree(&nodes);
}

/* Whether, of its family's recipes for its type, it should be the fastest in a request with no options. */
static bool is_best(const struct measurement *one, const struct measurement *all, int count)
{
    const struct measurement *best = NULL;
    for (const struct measurement *each = all; each < all + count; each++)
        if (each->recipe->kernel.family == one->recipe->kernel.family && each->gemm.dtype == one->gemm.dtype &&
            !each->recipe->device_launch && each->gemm.method.precision == PRECISION_FULL &&
            (!best || gemm_flops(&each->gemm) / each->estimate_ms > gemm_flops(&best->gemm) / best->estimate_ms))
            best = each;
    return best == one;
}

static void check_kernels(struct checkup *checkup, struct device *device)
{
    static struct measurement all[MEASUREMENT_MAX_COUNT];
    static struct sample sample;
    int count = measurements_list(device_caps(device), all);
    for (struct measurement *each = all; each < all + count; each++) {
        if (!is_best(each, all, count))
            continue;
        wind_watchdog(checkup);
        measurement_take(device, each, &sample);
        printf("    %-4s %-6s ", dtype_name(each->gemm.dtype), family_name(each->recipe->kernel.family));
        if (each->failure.code == ERROR_NONE)
            printf("passed %10.1f GFLOP/s\n", gemm_flops(&each->gemm) / each->time_ms / 1e6);
        else
            printf("FAILED: %s\n", each->failure.detail);
        checkup->has_failed |= each->failure.code != ERROR_NONE;
    }
}

/* It opens the device as the daemon does. The log has the reason for a failure, and a GPU's measured rates. */
static void check_device(struct checkup *checkup, int id, const struct device_handle *handle)
{
    struct error err;
    wind_watchdog(checkup);
    struct device *device = device_create(id, handle, &(struct device_settings){.cache_dir = checkup->cache_dir}, &err);
    if (device && device_await_ready(device, &err))
        check_kernels(checkup, device);
    else
        fail(checkup, err.detail);
    checkup->has_gpu |= handle->caps.type != DEVICE_TYPE_CPU;
    device_close(device);
}

static void check_remaining_devices(struct checkup *checkup)
{
    struct device_selection selection = {0};
    struct error err;
    compile_apart_enable();
    if (!device_select(checkup->devices, checkup->cache_dir, &selection, &err))
        fail(checkup, err.detail);
    for (int id = checkup->next_id; id < DEVICE_MAX_COUNT && selection.handles[id].id; id++) {
        checkup->next_id = id + 1;
        checkup->has_devices = true;
        const struct device_caps *caps = &selection.handles[id].caps;
        printf("  %d: %s (%s, %s, driver %s)\n"
               "    %d compute units, %lld MiB of memory, buffers up to %lld MiB, %lld KiB of local memory, "
               "work-groups up to %lld\n",
               id, caps->name, device_type_name(caps->type), caps->platform, caps->driver, caps->compute_units,
               (long long)caps->global_mem_bytes >> 20, (long long)caps->max_alloc_bytes >> 20,
               (long long)caps->local_mem_bytes >> 10, (long long)caps->max_work_group_size);
        bool is_selected = false;
        for (int i = 0; i < selection.count; i++)
            is_selected |= selection.ids[i] == id;
        if (is_selected)
            check_device(checkup, id, &selection.handles[id]);
        else
            printf("    NOT USED: devices is '%s'\n", checkup->devices);
    }
}

/* After a crash, a new process goes on with the next device. */
static void check_devices(struct checkup *checkup)
{
    for (checkup->next_id = 0; !run_apart(checkup, check_remaining_devices) && checkup->has_devices;)
        ;
}

static bool check_all(struct checkup *checkup, struct error *err)
{
    static struct icd_list drivers;
    bool has_devices[ICD_MAX_COUNT] = {0}, has_drivers = icd_list(&drivers, err);
    print_environment();
    printf("Drivers, from %s\n", drivers.place);
    if (!has_drivers)
        printf("  none: %s\n", err->detail);
    for (int i = 0; i < drivers.count; i++) {
        printf("  %s\n", checkup->driver = drivers.paths[i]);
        has_devices[i] = run_apart(checkup, check_driver) && checkup->has_devices;
    }
    checkup_print_nodes(stdout, "/dev");
    if (!checkup->has_failed) {
        puts("Devices");
        check_devices(checkup);
        return !checkup->has_failed || error_set(err, ERROR_UNAVAILABLE, "the check failed; see the lines with FAILED");
    }
    /* The loader takes all of a folder's drivers or one, so the others can now be reached only one at a time. */
    checkup->devices = NULL;
    for (int i = 0; i < drivers.count; i++) {
        if (has_devices[i] && setenv("OCL_ICD_VENDORS", drivers.paths[i], 1) == 0) {
            printf("Devices of %s alone\n", drivers.paths[i]);
            check_devices(checkup);
        }
    }
    return error_set(err, ERROR_UNAVAILABLE, "a driver that FAILED would stop the daemon too; mend or remove it");
}

bool checkup_run(const char *devices, const char *cache_dir, double watchdog_s, struct error *err)
{
    struct checkup *checkup = mmap(NULL, sizeof *checkup, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (checkup == MAP_FAILED)
        return error_out_of_memory(err);
    *checkup = (struct checkup){devices, cache_dir, .watchdog_s = watchdog_s};
    /* So that a child inherits no line, and a crash loses none. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    bool has_passed = check_all(checkup, err);
    if (has_passed)
        puts(checkup->has_gpu ? "Passed." : "Passed, but only a CPU serves.");
    munmap(checkup, sizeof *checkup);
    return has_passed;
}
