#include "run.h"

#include <cjson/cJSON.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "blas/handoff.h"
#include "common.h"

/* The statuses are a shell's. */
enum { PATIENCE_S = 5, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

/* Beside the command in a build folder, or where `make install` puts libraries. */
static bool find_library(char found[PATH_MAX])
{
    char command[PATH_MAX], candidate[2 * PATH_MAX];
    const char *folder = realpath("/proc/self/exe", command) ? dirname(command) : ".";
    const char *const places[] = {".", LIBRARIES_FROM_COMMAND};
    for (int i = 0; i < 2; i++) {
        snprintf(candidate, sizeof candidate, "%s/%s/" BLAS_LIBRARY_NAME, folder, places[i]);
        if (realpath(candidate, found))
            return !strpbrk(found, " :") || complain("cannot preload %s: the path has a space or a colon", found);
    }
    return complain("cannot find %s", candidate);
}

static bool is_in_time(void *deadline_s, int64_t sent_bytes, int64_t send_total, int64_t received_bytes,
                       int64_t receive_total)
{
    (void)sent_bytes, (void)send_total, (void)received_bytes, (void)receive_total;
    return now_s() < *(double *)deadline_s;
}

static bool has_member(const cJSON *object, const char *key, const char *wanted)
{
    const char *value = json_text(object, key);
    return value && strcmp(value, wanted) == 0;
}

/* Asked here, once, so that a program whose calls are all kept never loads the client. */
static long expected_gflops(struct matmul_client *client)
{
    double deadline_s = now_s() + PATIENCE_S;
    matmul_set_progress(client, is_in_time, &deadline_s);
    matmul_set_retry_s(client, 0);
    struct matmul_reply reply;
    if (!matmul_list_devices(client, &reply)) {
        const struct matmul_error *error = matmul_error(client);
        const char *reason = strcmp(error->code, "aborted") == 0 ? "the daemon did not answer in time" : error->text;
        complain("using the program's own BLAS: %.*s", (int)strcspn(reason, "\r\n"), reason);
        return 0;
    }
    long gflops = CPU_CORE_GFLOPS * sysconf(_SC_NPROCESSORS_ONLN);
    cJSON *list = cJSON_Parse(reply.body);
    const cJSON *devices = json_member(list, "devices");
    for (const cJSON *device = devices ? devices->child : NULL; device; device = device->next)
        if (!has_member(device, "type", "cpu") && !has_member(device, "state", "failed"))
            gflops = GPU_GFLOPS;
    cJSON_Delete(list);
    matmul_reply_free(&reply);
    return gflops;
}

static bool set_variable(const char *name, const char *value)
{
    return (value ? setenv(name, value, true) : unsetenv(name)) == 0 || complain("out of memory");
}

/* What is preloaded already comes first: a sanitizer's runtime insists on that. */
static bool preload(const char *library)
{
    const char *earlier = getenv("LD_PRELOAD");
    char *list;
    if (earlier && strstr(earlier, BLAS_LIBRARY_NAME))
        return true;
    if (asprintf(&list, "%s%s%s", earlier ? earlier : "", earlier ? ":" : "", library) < 0)
        return complain("out of memory");
    bool is_set = set_variable("LD_PRELOAD", list);
    free(list);
    return is_set;
}

static bool prepare_environment(struct matmul_client *client, const struct arguments *arguments)
{
    char library[PATH_MAX], gflops[32], ca_file[PATH_MAX];
    if (!find_library(library))
        return false;
    snprintf(gflops, sizeof gflops, "%ld", expected_gflops(client));
    return preload(library) && set_variable(GFLOPS_VARIABLE, gflops) &&
           set_variable(ALWAYS_VARIABLE, arguments->sends_always ? "1" : NULL) &&
           set_variable(CA_FILE_VARIABLE, arguments->ca_file ? realpath(arguments->ca_file, ca_file) : NULL) &&
           (!arguments->url || set_variable("MATMUL_URL", arguments->url));
}

static int become(char **program)
{
    execvp(program[0], program);
    int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    complain("cannot run %s: %s", program[0], strerror(errno));
    return status;
}

/* Processes open it by its path, since a program may close the descriptors that it inherits. */
static const struct tally *share_tally(void)
{
    int descriptor = memfd_create("matmul-tally", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *tally = MAP_FAILED;
    if (descriptor >= 0 && ftruncate(descriptor, sizeof(struct tally)) == 0 &&
        fcntl(descriptor, F_ADD_SEALS, TALLY_SEALS) == 0)
        tally = mmap(NULL, sizeof(struct tally), PROT_READ, MAP_SHARED, descriptor, 0);
    if (tally == MAP_FAILED) {
        complain("cannot count calls: %s", strerror(errno));
        return NULL;
    }
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)getpid(), descriptor);
    return set_variable(TALLY_VARIABLE, path) ? tally : NULL;
}

/* Passes on the signals that processes send. Those from a terminal reach the program by themselves. */
static int wait_for(pid_t child, const sigset_t *signals)
{
    int status = 0;
    for (siginfo_t received; waitpid(child, &status, WNOHANG) == 0;)
        if (sigwaitinfo(signals, &received) > 0 && received.si_code <= 0 && received.si_pid != child)
            kill(child, received.si_signo);
    return status;
}

static int end_like(int status)
{
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, WTERMSIG(status));
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(WTERMSIG(status));
    return EXIT_FAILURE;
}

static int run_and_report(char **program)
{
    const struct tally *tally = share_tally();
    if (!tally)
        return EXIT_FAILURE;
    static const int awaited[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t signals, before;
    sigemptyset(&signals);
    for (size_t i = 0; i < sizeof awaited / sizeof *awaited; i++)
        sigaddset(&signals, awaited[i]);
    sigprocmask(SIG_BLOCK, &signals, &before);
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sigprocmask(SIG_SETMASK, &before, NULL);
        _exit(become(program));
    }
    if (child < 0) {
        complain("cannot run %s: %s", program[0], strerror(errno));
        return EXIT_CANNOT_RUN;
    }
    int status = wait_for(child, &signals);
    fprintf(stderr, "matmul: %lld calls sent, %lld kept; those sent took %.3f s, and those kept %.3f s\n",
            (long long)tally->sent.calls, (long long)tally->kept.calls, 1e-9 * (double)tally->sent.duration_ns,
            1e-9 * (double)tally->kept.duration_ns);
    return end_like(status);
}

int run_with_blas(struct matmul_client *client, const struct arguments *arguments, char **program)
{
    bool is_prepared = prepare_environment(client, arguments);
    matmul_close(client);
    if (!is_prepared)
        return EXIT_FAILURE;
    return arguments->reports ? run_and_report(program) : become(program);
}
