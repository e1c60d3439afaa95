/* Batches under stress. A driver that withholds one job's end makes the jobs behind it form a batch for certain. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "api/async.h"
#include "api/regions.h"
#include "faults/rig.h"

/* The first runs alone. Of the others, one is cancelled while it waits, and two have their result put in a region. */
enum { JOBS = 7, CANCELLED = 2, WRITES_OUT = 4, UPDATES_C = 5, WIDTH = 40, COLUMNS = 48 };

struct crowd {
    struct rig rig;
    struct region *region;
    const struct tensor *w;
    uint64_t seed;
    struct product products[JOBS];
    const struct tensor *outs[JOBS];
    const char *jobs[JOBS];
};

static struct crowd start_crowd(bool poses_as_gpu)
{
    struct crowd crowd = {rig_create(), .seed = 1};
    crowd.rig.board->poisons = true;
    crowd.rig.board->poses_as_gpu = poses_as_gpu;
    crowd.rig.board->local_mem_bytes = poses_as_gpu ? 1024 : 0;
    rig_start(&crowd.rig, LIST("--drain-s", "0"), NULL);
    crowd.region = region_open(crowd.rig.daemon, 1 << 20, "");
    crowd.w = tensor_random(F32, SHAPE(WIDTH, COLUMNS), &crowd.seed);
    expect_status(http_put(crowd.rig.daemon, "/v1/matrices/w", npy_encode(crowd.w)), 201);
    return crowd;
}

static void submit(struct crowd *crowd, int i)
{
    struct product *product = &crowd->products[i];
    int64_t rows = 1 + i % 3;
    *product = (struct product){.a = tensor_random(F32, SHAPE(rows, WIDTH), &crowd->seed), .b = crowd->w};
    product->c = tensor_random(F32, SHAPE(rows, COLUMNS), &crowd->seed);
    const struct tensor *c = region_place(crowd->region, product->c);
    crowd->outs[i] = i == UPDATES_C ? c : i == WRITES_OUT ? region_place(crowd->region, product->c) : NULL;
    struct bytes body =
        json("{'a': %s, 'b': 'w', 'c': %s, 'out': %s, 'async': true}", tensor_json(product->a),
             region_view(crowd->region, c), crowd->outs[i] ? region_view(crowd->region, crowd->outs[i]) : "null");
    crowd->jobs[i] = submit_job(crowd->rig.daemon, "/v1/matmul", body);
}

/* Leaves the first job hanging on the device, and the others waiting for it. */
static void line_up(struct crowd *crowd)
{
    struct board *faults = crowd->rig.board;
    crowd->region->used_bytes = 0;
    submit(crowd, 0);
    await_job(crowd->rig.daemon, crowd->jobs[0]);
    WAIT_UNTIL(faults->live_objects[OBJECT_EVENT] == 0);
    faults->hangs = true;
    submit(crowd, 0);
    WAIT_UNTIL(faults->live_objects[OBJECT_EVENT] > 0);
    for (int i = 1; i < JOBS; i++)
        submit(crowd, i);
    expect_status(http_delete(crowd->rig.daemon, crowd->jobs[CANCELLED]), 204);
}

/* Whether the Nth call after the first job's end was reached. That fault may fail the first job, but no other. */
static bool run_with_fault(struct crowd *crowd, enum call_kind kind, int n)
{
    struct board *faults = crowd->rig.board;
    line_up(crowd);
    long launches = faults->launches;
    faults->countdowns[kind] = n;
    faults->hangs = false;
    WAIT_UNTIL((n && faults->countdowns[kind] == 0) ||
               (faults->launches > launches && faults->live_objects[OBJECT_EVENT] == 0));
    bool fired = atomic_exchange(&faults->countdowns[kind], 0) == 0;
    printf("call %d: %s\n", n, n && fired ? faults->failed_call : "none");
    for (int i = 1; i < JOBS; i++) {
        if (i == CANCELLED)
            continue;
        expect_field(await_job(crowd->rig.daemon, crowd->jobs[i]), "state", "\"done\"");
        if (crowd->outs[i])
            expect_computed(crowd->products[i], crowd->outs[i]);
        else
            expect_product(http_get(crowd->rig.daemon, text("%s/result", crowd->jobs[i])), crowd->products[i]);
    }
    return fired;
}

/* Until the device has a batch's kernels, its members run alone. */
static bool runs_as_batch(struct crowd *crowd)
{
    double before = daemon_metric(crowd->rig.daemon, "matmuld_jobs_shared_total");
    run_with_fault(crowd, CALL_ALLOCATION, 0);
    return daemon_metric(crowd->rig.daemon, "matmuld_jobs_shared_total") == before + JOBS - 2;
}

static void sweep(enum call_kind kind, bool poses_as_gpu)
{
    struct crowd crowd = start_crowd(poses_as_gpu);
    crowd.rig.board->skips_repeats = true;
    int n = 0;
    do {
        if (kind == CALL_OPENCL || n == 0)
            WAIT_UNTIL(runs_as_batch(&crowd));
    } while (run_with_fault(&crowd, kind, ++n));
    assert_true(n > 3);
    region_close(crowd.region);
    rig_stop(&crowd.rig);
}

TEST(members_outlive_each_failed_allocation)
{
    sweep(CALL_ALLOCATION, false);
}

TEST(members_outlive_each_failed_opencl_call_on_a_gpu)
{
    sweep(CALL_OPENCL, true);
}

TEST(the_daemon_stops_while_jobs_wait_for_a_batch)
{
    struct crowd crowd = start_crowd(false);
    line_up(&crowd);
    kill(crowd.rig.daemon->pid, SIGTERM);
    usleep(100000);
    crowd.rig.board->hangs = false;
    assert_int_equal(daemon_wait_exit(crowd.rig.daemon), 0);
    rig_expect_no_leak(&crowd.rig, "after the drain");
}

/* Requests carry the token "a" at first. */
static struct rig start_with_tokens(const char *lines)
{
    struct rig rig = rig_create();
    rig_spawn(&rig, LIST("--token-file", file_write(text("%s/tokens", temp_folder()), bytes_of(lines))), NULL);
    rig.daemon->token = "a";
    daemon_wait_listening(rig.daemon);
    return rig;
}

static int64_t count_arrivals(const struct daemon *daemon)
{
    struct reply status = http_get(daemon, "/v1/status");
    return (int64_t)(reply_number(status, "queued") + reply_number(status, "running") +
                     reply_number(status, "caller.refusals"));
}

/* Each request has small operands and a small result, but a megabyte between its steps. */
TEST(results_between_steps_count_against_a_callers_quota)
{
    enum { REQUESTS = 8 };
    struct rig rig = start_with_tokens("a name=a memory=4M");
    expect_status(http_put(rig.daemon, "/v1/matrices/w", npy_encode(tensor_filled(F32, SHAPE(512, 512), 1))), 201);
    struct bytes body = json("{'steps': [{'op': 'add', 'a': 'w', 'b': 1, 'as': 'h'},"
                             " {'op': 'einsum', 'equation': 'ii->i', 'a': 'h'}]}");
    expect_all(reply_tensor(http_post(rig.daemon, "/v1/steps", body)), 2);
    const char *head = text("POST /v1/steps HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer a\r\n"
                            "Content-Length: %zu\r\n\r\n",
                            body.size);
    int sockets[REQUESTS], served = 0;
    rig.board->hangs = true;
    for (int i = 0; i < REQUESTS; i++)
        socket_send(sockets[i] = socket_open(rig.daemon), JOIN(bytes_of(head), body));
    WAIT_UNTIL(count_arrivals(rig.daemon) == REQUESTS);
    rig.board->hangs = false;
    for (int i = 0; i < REQUESTS; i++) {
        served += socket_read_reply(sockets[i]).status == 200;
        close(sockets[i]);
    }
    assert_in_range(served, 1, 4);
    rig_stop(&rig);
}

TEST(a_job_does_not_wait_for_its_like_behind_another_callers_backlog)
{
    enum { BACKLOG = 40, LAUNCH_US = 200000 };
    struct rig rig = start_with_tokens("a name=a\nb name=b");
    uint64_t seed = 1;
    struct product alike = product_random(F32, 3, 4, 5, &seed);
    check_product(rig.daemon, alike, "kernel=naive");
    rig.board->slow_launch_us = LAUNCH_US;
    rig.board->is_slow = true;
    const char *path = "/v1/matmul?kernel=naive&async=true", *last = NULL;
    for (int i = 0; i < BACKLOG; i++)
        last = submit_job(rig.daemon, path, product_body(product_random(F32, 3, 4, 6 + i, &seed)));
    submit_job(rig.daemon, path, product_body(alike));

    rig.daemon->token = "b";
    check_product(rig.daemon, alike, "kernel=naive");
    rig.daemon->token = "a";
    assert_string_equal(state_of_job(rig.daemon, last), "queued");
    rig.board->is_slow = false;
    await_idle(rig.daemon);
    rig_stop(&rig);
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(members_outlive_each_failed_allocation),
                     cmocka_unit_test(members_outlive_each_failed_opencl_call_on_a_gpu),
                     cmocka_unit_test(the_daemon_stops_while_jobs_wait_for_a_batch),
                     cmocka_unit_test(results_between_steps_count_against_a_callers_quota),
                     cmocka_unit_test(a_job_does_not_wait_for_its_like_behind_another_callers_backlog));
}
