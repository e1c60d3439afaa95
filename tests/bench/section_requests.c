/* Whole requests as a caller sees them, beside the floor (sink.c) and the service that one would write (service.py). */
#include <math.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/clock.h"
#include "bench/bench.h"
#include "bench/payload.h"
#include "bench/series.h"
#include "support/files.h"
#include "support/wait.h"

enum { MAX_CONNECTIONS = 64, TURN_MS = 100, LOAD_TURN_MS = 400, MAX_TURN_CALLS = 400, STALL_MS = 10000 };

/* NumPy's OpenBLAS keeps its threads spinning for a while after a product. */
enum { SETTLE_MS = 60 };

enum side { SIDE_OURS, SIDE_FLOOR, SIDE_PYTHON, SIDE_COUNT };

static const char *const side_names[SIDE_COUNT] = {"matmuld", "floor", "Python"};

static const struct row {
    const char *name, *description;
    bool on_cpu;
    enum payload_kind kind;
    const char *sizes, *mode;
    int connections;
    double python_target; /* the least speed, as a multiple of the Python service's */
    double floor_target;  /* the most time, as a multiple of the floor's */
    double target_ms;
} rows[] = {
    {"binary-4096", "binary 4096³ f32", false, PAYLOAD_RAW, "4096", "f32", 1, 4, 1.2, 0},
    {"stored-row", "one row by stored 4096 × 14336 bf16", false, PAYLOAD_STORED, "1x14336x4096", "bf16", 1, 0, 0, 0.25},
    {"stored-row-t", "the same weights, transposed", false, PAYLOAD_STORED, "1x4096x14336:nt", "bf16", 1, 0, 0, 0.25},
    {"binary-1024", "binary 1024³ f32", true, PAYLOAD_RAW, "1024", "f32", 1, 1, 0, 0},
    {"json-512", "JSON 512³ f64", true, PAYLOAD_JSON, "512", "f64", 1, 4, 0, 0},
    {"small-16", "16³ f32 on 64 connections", true, PAYLOAD_RAW, "16", "f32", MAX_CONNECTIONS, 1.5, 0, 0},
};

struct contender {
    struct client *clients[MAX_CONNECTIONS];
    struct message request;
    size_t reply_bytes;
    struct series times_ms; /* of a request; with many connections, the time between replies */
    struct error failure;
};

/* Connects and makes the untimed first requests. The floor computes nothing, but sends as many bytes as the daemon. */
static bool qualify(struct contender *contenders, enum side side, const struct daemon *server, const struct row *row,
                    const struct payload *payload)
{
    struct contender *contender = &contenders[side];
    struct error *err = &contender->failure;
    for (int i = 0; i < row->connections; i++)
        contender->clients[i] = client_open(server);
    struct client *client = contender->clients[0];
    contender->request = payload->request;
    if (side == SIDE_FLOOR)
        (void)snprintf(contender->request.target, sizeof contender->request.target, "/?reply_bytes=%zu",
                       contenders[SIDE_OURS].reply_bytes);
    double time_ms;
    if (payload->kind == PAYLOAD_STORED && side != SIDE_FLOOR && !client_call(client, &payload->store, &time_ms, err))
        return false;
    if (!client_call(client, &contender->request, &time_ms, err))
        return false;
    contender->reply_bytes = client->body_bytes;
    return side == SIDE_FLOOR || payload_check(payload, client, err);
}

static void take_serial_turn(struct contender *contender)
{
    double end_ms = clock_now_ms() + TURN_MS;
    for (int calls = 0; calls < MAX_TURN_CALLS && clock_now_ms() < end_ms; calls++) {
        double time_ms;
        if (!client_call(contender->clients[0], &contender->request, &time_ms, &contender->failure))
            return;
        series_add(&contender->times_ms, time_ms);
    }
}

/* Takes the replies that are ready, and sends the next requests until end_ms. Returns how many replies, or -1. */
static int serve_ready(struct contender *contender, int poller, double end_ms, int *in_flight)
{
    struct epoll_event events[MAX_CONNECTIONS];
    int count = epoll_wait(poller, events, MAX_CONNECTIONS, STALL_MS);
    if (count <= 0) {
        error_format(&contender->failure, ERROR_TIMEOUT, "%d requests got no reply", *in_flight);
        return -1;
    }
    bool goes_on = clock_now_ms() < end_ms;
    for (int i = 0; i < count; i++) {
        struct client *client = events[i].data.ptr;
        if (!client_receive(client, &contender->failure) ||
            (goes_on && !client_send(client, &contender->request, &contender->failure)))
            return -1;
        *in_flight -= !goes_on;
    }
    return count;
}

/* One thread keeps a request in flight on every connection. */
static void take_load_turn(struct contender *contender, int connections)
{
    int poller = epoll_create1(EPOLL_CLOEXEC);
    double start_ms = clock_now_ms();
    int in_flight = 0;
    for (; in_flight < connections; in_flight++) {
        struct client *client = contender->clients[in_flight];
        epoll_ctl(poller, EPOLL_CTL_ADD, client->socket, &(struct epoll_event){.events = EPOLLIN, .data.ptr = client});
        if (!client_send(client, &contender->request, &contender->failure))
            break;
    }
    int64_t replies = 0;
    while (in_flight > 0 && contender->failure.code == ERROR_NONE)
        replies += serve_ready(contender, poller, start_ms + LOAD_TURN_MS, &in_flight);
    series_add(&contender->times_ms, (clock_now_ms() - start_ms) / (double)replies);
    close(poller);
}

static void take_turns(struct contender *contenders, const struct row *row, const struct payload *payload, int rounds)
{
    for (int turn = 0; turn < rounds * SIDE_COUNT; turn++) {
        struct contender *contender = &contenders[turn % SIDE_COUNT];
        if (contender->failure.code != ERROR_NONE)
            continue;
        if (row->connections > 1)
            take_load_turn(contender, row->connections);
        else
            take_serial_turn(contender);
        sleep_ms(SETTLE_MS);
    }
    for (int i = 0; i < row->connections && contenders[SIDE_OURS].failure.code == ERROR_NONE; i++)
        (void)payload_check(payload, contenders[SIDE_OURS].clients[i], &contenders[SIDE_OURS].failure);
}

static const char *targets_text(const struct row *row, const double *times_ms)
{
    const char *parts[] = {cell_target(times_ms[SIDE_OURS] / times_ms[SIDE_FLOOR], row->floor_target, true),
                           cell_target(times_ms[SIDE_PYTHON] / times_ms[SIDE_OURS], row->python_target, false),
                           cell_target(times_ms[SIDE_OURS], row->target_ms, true)};
    static const char *const subjects[] = {"over floor", "speed-up", "ms"};
    const char *whole = "";
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (*parts[i])
            whole = text("%s%s%s %s", whole, *whole ? "; " : "", subjects[i], parts[i]);
    }
    return whole;
}

static void report(struct bench *bench, const struct row *row, struct contender *contenders)
{
    const char *unit = row->connections > 1 ? "requests/s" : "ms";
    double times_ms[SIDE_COUNT];
    double values[SIDE_COUNT];
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        const struct error *failure = &contenders[side].failure;
        times_ms[side] = failure->code == ERROR_NONE ? series_median(&contenders[side].times_ms) : NAN;
        values[side] = row->connections > 1 ? 1e3 / times_ms[side] : times_ms[side];
        if (failure->code == ERROR_NONE)
            bench_record(bench, &(struct figure){"requests", row->name, row->mode, side_names[side], values[side], unit,
                                                 side == SIDE_OURS ? NAN : times_ms[side] / times_ms[SIDE_OURS], NAN});
        else if (side == SIDE_OURS || failure->code != ERROR_UNSUPPORTED)
            bench_fail(bench, row->name, side_names[side], failure);
    }
    printf("| %s | %s | %s | %s | %s | %s | %s | **%s** | %s |\n", row->name, row->description, unit,
           cell_number(values[SIDE_OURS]), cell_number(values[SIDE_FLOOR]), cell_number(values[SIDE_PYTHON]),
           cell_ratio(times_ms[SIDE_OURS] / times_ms[SIDE_FLOOR]),
           cell_ratio(times_ms[SIDE_PYTHON] / times_ms[SIDE_OURS]), targets_text(row, times_ms));
}

static void run_row(struct bench *bench, const struct row *row, struct daemon **servers)
{
    void *mark = arena_mark();
    bool has_small_bodies = row->connections > 1 || row->kind == PAYLOAD_STORED;
    servers[SIDE_FLOOR] = DAEMON(.program = text("%s/tests/bench/sink", build_folder()),
                                 .flags = LIST(has_small_bodies ? "small" : "large"));
    const struct payload *payload = payload_create(row->kind, row->sizes, row->mode, &bench->sample);
    struct contender *contenders = arena_allocate(SIDE_COUNT * sizeof *contenders);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        if (servers[side])
            (void)qualify(contenders, side, servers[side], row, payload);
        else
            contenders[side].failure.code = ERROR_UNSUPPORTED;
    }
    sleep_ms(SETTLE_MS);
    take_turns(contenders, row, payload, bench->rounds);
    report(bench, row, contenders);
    arena_release(mark);
}

/* NULL if it cannot start, for want of a package, say. */
static struct daemon *await_python(struct daemon *python)
{
    WAIT_UNTIL(strstr(daemon_log(python), "listening on ") || !daemon_is_running(python));
    if (!daemon_is_running(python)) {
        (void)fprintf(stderr, "The Python service did not start:\n%s", daemon_log_tail(python));
        printf("\nPeer: none.\n");
        return NULL;
    }
    daemon_wait_listening(python);
    const char *versions = daemon_wait_log(python, "aiohttp ");
    printf("\nPeer: %.*s.\n", (int)strcspn(versions, "\n"), versions);
    return python;
}

static void start_servers(const struct bench *bench, struct daemon **servers)
{
    const char *library = bench->on_cpu ? "numpy" : "torch";
    struct daemon *python =
        daemon_spawn((struct daemon_options){.program = bench->python, .flags = LIST(bench->service_script, library)});
    servers[SIDE_OURS] = bench_start_daemon(bench);
    servers[SIDE_PYTHON] = await_python(python);
    printf("\n### Whole requests\n\n"
           "| row | work | unit | matmuld | floor | Python | time over floor | speed-up on Python | target |\n"
           "|---|---|---|--:|--:|--:|--:|--:|---|\n");
}

void run_requests_section(struct bench *bench)
{
    struct daemon *servers[SIDE_COUNT] = {NULL};
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        if (!bench_wants(bench, row->name, row->on_cpu, !row->on_cpu))
            continue;
        if (!servers[SIDE_OURS])
            start_servers(bench, servers);
        run_row(bench, row, servers);
    }
}
