/* Keeps a daemon under mixed load from many connections, and checks that it neither grows nor errs.
   Usage: soak [REQUESTS] */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "api/async.h"
#include "soak/traffic.h"

enum { CALLERS = 256, STAGES = 10, MIB = 1 << 20, MAX_PROBES = 1 << 20, PROBE_INTERVAL_MS = 20 };

/* What the allocator's arenas and the pools may still gain after the warm-up. */
enum { WARM_UP_STAGES = 3, ALLOWED_GROWTH_BYTES = 16 * MIB };

struct soak {
    struct daemon *daemon;
    long request_count;
    atomic_long sent;
    int64_t resident_bytes[STAGES + 1];
    double *probes_ms;
    size_t probe_count;
};

static void call_until_done(struct soak *soak, int caller)
{
    uint64_t seed = (uint64_t)caller << 32;
    while (soak->sent < soak->request_count) {
        soak->sent += traffic_send(soak->daemon, caller, &seed);
        arena_release(NULL);
    }
}

static void observe(struct soak *soak)
{
    for (int stage = 1; stage <= STAGES; sleep_ms(PROBE_INTERVAL_MS)) {
        double began_ms = now_ms();
        expect_status(http_get(soak->daemon, "/healthz"), 200);
        if (soak->probe_count < MAX_PROBES)
            soak->probes_ms[soak->probe_count++] = now_ms() - began_ms;
        if (soak->sent >= soak->request_count * stage / STAGES) {
            soak->resident_bytes[stage] = daemon_process_bytes(soak->daemon, "VmRSS");
            printf("%9ld requests  %7.1f MiB resident  %4d descriptors\n", (long)soak->sent,
                   (double)soak->resident_bytes[stage] / MIB, daemon_descriptor_count(soak->daemon));
            stage++;
        }
        arena_release(NULL);
    }
}

static void take_part(void *context, int index)
{
    if (index == 0)
        observe(context);
    else
        call_until_done(context, index);
}

/* Beside the daemon's own budget: past this the kernel refuses it memory. */
static void cap_memory(const struct daemon *daemon)
{
    rlim_t limit_bytes = (rlim_t)daemon_process_bytes(daemon, "VmData") + 1024UL * MIB;
    assert_int_equal(prlimit(daemon->pid, RLIMIT_DATA, &(struct rlimit){limit_bytes, limit_bytes}, NULL), 0);
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

int main(int argc, char **argv)
{
    struct soak soak = {.request_count = argc > 1 ? atol(argv[1]) : 1000000};
    setvbuf(stdout, NULL, _IOLBF, 0);
    soak.probes_ms = arena_allocate(MAX_PROBES * sizeof(double));
    soak.daemon = DAEMON(.flags = LIST("--memory", "128M", "--store-memory", "32M"));
    traffic_prepare(soak.daemon);
    cap_memory(soak.daemon);
    int idle_descriptors = daemon_descriptor_count(soak.daemon);

    double began_ms = now_ms();
    run_threads(1 + CALLERS, take_part, &soak);
    double elapsed_s = (now_ms() - began_ms) / 1e3;

    await_idle(soak.daemon);
    WAIT_UNTIL(daemon_descriptor_count(soak.daemon) <= idle_descriptors);
    qsort(soak.probes_ms, soak.probe_count, sizeof(double), compare_doubles);
    int64_t growth_bytes = soak.resident_bytes[STAGES] - soak.resident_bytes[WARM_UP_STAGES];
    printf("%ld requests on %d connections in %.0f s, none wrong\n", (long)soak.sent, CALLERS, elapsed_s);
    printf("memory after the warm-up: %+.1f MiB\n", (double)growth_bytes / MIB);
    printf("/healthz: median %.1f ms, p99 %.1f ms over %zu probes\n", soak.probes_ms[soak.probe_count / 2],
           soak.probes_ms[soak.probe_count * 99 / 100], soak.probe_count);
    if (growth_bytes > ALLOWED_GROWTH_BYTES)
        fail_with("memory did not level off");
    arena_release(NULL);
    return 0;
}
