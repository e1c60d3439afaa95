/* All that a job needs is counted before any of it is taken, an accepted job never lacks it, and a stopped one lets go.
 */
#include <stdio.h>
#include <unistd.h>

#include "api/async.h"
#include "faults/rig.h"

enum { SIDE = 1024 };

static const struct bytes no_body = {0};

static struct rig start_on_cpu(const char *const *flags)
{
    skip_unless(daemon_device(shared_daemon()).is_cpu, "a device that works in the host's memory");
    struct rig rig = rig_create();
    rig_start(&rig, flags, NULL);
    return rig;
}

/* As f64, it takes 8 MiB, and so does a result of its shape. */
static const struct tensor *store_square(const struct rig *rig)
{
    uint64_t seed = 1;
    const struct tensor *w = tensor_random(F32, SHAPE(SIDE, SIDE), &seed);
    expect_status(http_put(rig->daemon, "/v1/matrices/w", npy_encode(w)), 201);
    return w;
}

static struct reply add_to_itself(const struct rig *rig, const char *query)
{
    return http_post(rig->daemon, text("/v1/add?a=w&b=w&dtype=f64&format=npy%s", query), no_body);
}

static void expect_twice(struct reply reply, const struct tensor *w)
{
    const struct tensor *wide_w = tensor_converted(w, F64);
    expect_product(reply, (struct product){.a = wide_w, .b = wide_w, .is_add = true, .sample_count = 500});
}

TEST(a_job_that_can_never_fit_is_too_large_at_once)
{
    struct rig rig = start_on_cpu(LIST("--memory", "13M"));
    store_square(&rig);
    long launches = rig.board->launches;
    expect_error(http_post(rig.daemon, "/v1/matmul?a=w&b=w&dtype=f64&format=npy", no_body), 413, "too_large", "memory");
    assert_int_equal(daemon_status(rig.daemon, "memory_bytes"), 0);
    assert_int_equal(rig.board->launches, launches);
    rig_stop(&rig);
}

TEST(a_matrix_named_twice_is_converted_once_and_kept)
{
    struct rig rig = start_on_cpu(LIST("--memory", "17M"));
    const struct tensor *w = store_square(&rig);
    expect_twice(add_to_itself(&rig, ""), w);
    WAIT_UNTIL(daemon_status(rig.daemon, "memory_bytes") == 8 << 20);
    expect_twice(add_to_itself(&rig, ""), w);
    assert_true(daemon_metric(rig.daemon, "matmuld_device_resident_hits_total{device=\"0\"}") == 1);
    WAIT_UNTIL(daemon_status(rig.daemon, "memory_bytes") == 8 << 20);
    expect_status(http_put(rig.daemon, "/v1/matrices/v", npy_encode(tensor_zeros(F32, SHAPE(3 * SIDE, SIDE)))), 201);
    rig_stop(&rig);
}

TEST(auto_passes_over_a_device_that_cannot_hold_the_job)
{
    skip_unless(daemon_device(shared_daemon()).is_pocl, "PoCL, which can show two devices");
    struct rig rig = rig_create();
    rig.board->poses_as_gpu = true;
    rig.board->local_mem_bytes = 1024; /* too little for the kernels that are slow to compile */
    snprintf(rig.board->posing_device, sizeof rig.board->posing_device, "basic");
    rig_start(&rig, LIST("--devices", "0,1", "--memory", "13M"), "POCL_DEVICES=pthread basic");
    const struct tensor *w = store_square(&rig);
    expect_error(add_to_itself(&rig, "&device=cpu"), 413, "too_large", "memory");
    expect_twice(add_to_itself(&rig, ""), w);
    rig_stop(&rig);
}

/* The operand's copy in f64 and the result, 8 MiB each, exist once and count against `memory`. */
TEST(an_integrated_gpu_works_within_the_hosts_budget)
{
    skip_unless(daemon_device(shared_daemon()).is_cpu, "a device that works in the host's memory");
    for (int has_room = 0; has_room <= 1; has_room++) {
        struct rig rig = rig_create();
        rig.board->poses_as_gpu = rig.board->is_integrated = true;
        rig.board->local_mem_bytes = 1024;
        rig_start(&rig, LIST("--memory", has_room ? "17M" : "13M"), NULL);
        rig.board->uploaded_bytes = 0; /* the start tries the driver with a byte */
        const struct tensor *w = store_square(&rig);
        if (has_room)
            expect_twice(add_to_itself(&rig, "&device=gpu"), w);
        else
            expect_error(add_to_itself(&rig, "&device=gpu"), 413, "too_large", "memory");
        assert_int_equal(rig.board->uploaded_bytes, 0);
        rig_stop(&rig);
    }
}

TEST(an_accepted_job_is_verified_however_full_memory_becomes)
{
    enum { MEMORY_BYTES = 16 << 20 };
    struct rig rig = start_on_cpu(LIST("--memory", "16M"));
    store_square(&rig);
    expect_status(http_post(rig.daemon, "/v1/matmul?a=w&b=w&format=none", no_body), 200);
    rig.board->hangs = true;
    const char *job = submit_job(rig.daemon, "/v1/matmul?a=w&b=w&format=none&verify=true&async=true", no_body);

    int upload = socket_open(rig.daemon);
    int64_t left_bytes = MEMORY_BYTES - daemon_status(rig.daemon, "memory_bytes");
    socket_send(upload, bytes_of(text("POST /v1/matmul?m=1&n=1&k=%ld&dtype=i8 HTTP/1.1\r\nHost: localhost\r\n"
                                      "Content-Length: %ld\r\n\r\n%*s",
                                      left_bytes, 2 * left_bytes, 100, "")));
    WAIT_UNTIL(daemon_status(rig.daemon, "memory_bytes") > MEMORY_BYTES - 1024);
    rig.board->hangs = false;
    assert_string_equal(reply_string(await_job(rig.daemon, job), "state"), "done");
    close(upload);
    rig_stop(&rig);
}

/* Skipping the kernels leaves the zeros that are right. Checking that would take the host hours. */
#define LONG_TO_VERIFY                                                                                                 \
    "{'a': {'name': 'zeros', 'shape': [16, %d], 'strides': [1, 1]},"                                                   \
    " 'b': {'name': 'zeros', 'shape': [%d, 400000], 'strides': [1, 1]}, 'format': 'none'}"

TEST(verification_stops_with_its_job)
{
    enum { DEPTH = 4000000 };
    struct rig rig = start_on_cpu(LIST(ENDLESS_FLAGS));
    expect_status(http_put(rig.daemon, "/v1/matrices/zeros", npy_encode(tensor_zeros(F32, SHAPE(2 * DEPTH)))), 201);
    const char *job = submit_job(rig.daemon, "/v1/matmul?verify=true&async=true", json(LONG_TO_VERIFY, DEPTH, DEPTH));
    WAIT_UNTIL(strcmp(state_of_job(rig.daemon, job), "queued") != 0);
    rig.board->skips_launches = true;
    WAIT_UNTIL(daemon_metric(rig.daemon, "matmuld_device_jobs_running{device=\"0\"}") == 0);
    assert_string_equal(state_of_job(rig.daemon, job), "running");
    http_delete(rig.daemon, job);
    WAIT_UNTIL(daemon_status(rig.daemon, "memory_bytes") == 0);
    rig_stop(&rig);
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(a_job_that_can_never_fit_is_too_large_at_once),
                     cmocka_unit_test(a_matrix_named_twice_is_converted_once_and_kept),
                     cmocka_unit_test(auto_passes_over_a_device_that_cannot_hold_the_job),
                     cmocka_unit_test(an_integrated_gpu_works_within_the_hosts_budget),
                     cmocka_unit_test(an_accepted_job_is_verified_however_full_memory_becomes),
                     cmocka_unit_test(verification_stops_with_its_job));
}
