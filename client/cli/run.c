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

/* Asked here, once, so that a program whose calls are all kept never loads the client. The fastest device counts. */
static void ask_rates(struct matmul_client *client, double rates[DAEMON_RATE_COUNT])
{
    double deadline_s = now_s() + PATIENCE_S;
    matmul_set_progress(client, is_in_time, &deadline_s);
    matmul_set_retry_s(client, 0);
    struct matmul_reply reply;
    if (!matmul_list_devices(client, &reply)) {
        const struct matmul_error *error = matmul_error(client);
        const char *reason = strcmp(error->code, "aborted") == 0 ? "the daemon did not answer in time" : error->text;
        complain("using the program's own BLAS: %.*s", (int)strcspn(reason, "\r\n"), reason);
        return;
    }
    static const char *const names[DAEMON_RATE_COUNT] = {"f32_flops_per_s", "f64_flops_per_s", "bus_bytes_per_s"};
    cJSON *list = cJSON_Parse(reply.body);
    for (const cJSON *device = json_first(list, "devices"); device; device = device->next) {
        const cJSON *its = json_member(device, "rates");
        const char *state = json_text(device, "state");
        bool is_best = state && strcmp(state, "failed") != 0 && json_number(its, names[0]) > rates[0];
        for (int i = 0; is_best && i < DAEMON_RATE_COUNT; i++)
            rates[i] = json_number(its, names[i]);
    }
    cJSON_Delete(list);
    matmul_reply_free(&reply);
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
    char library[PATH_MAX], text[96], ca_file[PATH_MAX];
    double rates[DAEMON_RATE_COUNT] = {0};
    ask_rates(client, rates);
    snprintf(text, sizeof text, "%.0f %.0f %.0f", rates[0], rates[1], rates[2]);
    return find_library(library) && preload(library) && set_variable(RATES_VARIABLE, text) &&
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

static void report(const struct tally *tally, double whole_s)
{
    static const char *const routines[] = {"gemm", "symm",  "hemm",  "syrk",  "herk", "syr2k", "her2k", "trmm",
                                           "trsm", "trtrs", "getrs", "potrs", "gesv", "posv",  "getrf", "potrf"};
    static const char *const verdicts[] = {[SENT] = "sent",
                                           [TOO_SMALL] = "kept: too small",
                                           [NO_GAIN] = "kept: sending would gain nothing",
                                           [HAS_LOST] = "kept: sending such calls has lost time",
                                           [NOT_READY] = "kept: shared memory or a kernel was not ready",
                                           [NO_DAEMON] = "kept: the daemon was absent, or failed",
                                           [BAD_NUMBERS] = "kept: singular, indefinite or out of range",
                                           [UNFIT] = "kept: invalid, empty, or in another rounding mode"};
    long long calls[2] = {0}, durations_ns[2] = {0};
    for (enum routine routine = GEMM; routine <= POTRF; routine++)
        for (enum matmul_dtype dtype = MATMUL_F32; dtype <= MATMUL_C128; dtype++)
            for (enum verdict verdict = SENT; verdict < VERDICT_COUNT; verdict++) {
                const struct tally_line *line = &tally->of[routine][dtype][verdict];
                calls[verdict != SENT] += line->calls;
                durations_ns[verdict != SENT] += line->duration_ns;
                if (line->calls > 0)
                    fprintf(stderr, "matmul: %c%-5s %9lld calls %9.3f s  %s\n", "sdcz"[dtype - MATMUL_F32],
                            routines[routine], (long long)line -> calls, 1e-9 * (double)line -> duration_ns,
                            verdicts[verdict]);
            }
    fprintf(stderr, "matmul: the program took %.3f s\n", whole_s);
    fprintf(stderr, "matmul: %lld calls sent, %lld kept; those sent took %.3f s, and those kept %.3f s\n", calls[0],
            calls[1], 1e-9 * (double)durations_ns[0], 1e-9 * (double)durations_ns[1]);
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
    double began_s = now_s();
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
    report(tally, now_s() - began_s);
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
