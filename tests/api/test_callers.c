/* Callers: the token file, local users, their folders, quotas, and shares of what runs short. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/async.h"
#include "api/peers.h"
#include "api/regions.h"

#define TEAMS "op\na name=a\nb name=b\n"

static const char *token_file(const char *lines)
{
    return file_write(text("%s/tokens", temp_folder()), bytes_of(lines));
}

/* The same daemon, called with another token. */
static struct daemon *as(const struct daemon *daemon, const char *token)
{
    struct daemon *client = memcpy(arena_allocate(sizeof *client), daemon, sizeof *client);
    client->token = token;
    return client;
}

static struct reply put_bytes(const struct daemon *daemon, const char *name, int64_t size_bytes)
{
    return http_put(daemon, text("/v1/matrices/%s", name), npy_encode(tensor_zeros(I8, SHAPE(size_bytes))));
}

static const char *listed_names(const struct daemon *daemon, const char *query)
{
    struct reply reply = expect_status(http_get(daemon, text("/v1/matrices%s", query)), 200);
    const char *names = "";
    for (int i = 0; reply_field(reply, text("matrices.%d", i)); i++)
        names = text("%s%s%s ", names, reply_string(reply, text("matrices.%d.name", i)),
                     reply_field(reply, text("matrices.%d.shared", i)) ? "*" : "");
    return names;
}

static void expect_small_product(const struct daemon *daemon)
{
    expect_field(http_post(daemon, "/v1/matmul", bytes_of(SMALL_PRODUCT)), "data", SMALL_RESULT);
}

TEST(a_faulty_line_is_named_and_no_token_is_quoted)
{
    static const char *const cases[][2] = {
        {"s3cret name=a\ns3cret name=b", "line 2: line 1 has the same token"},
        {"x name=a store=1G\n\ny name=a store=2G", "line 3: an earlier line gives a another store"},
        {"x s3cret", "line 1: word 2 is not a setting"},
        {"name=a store=1G", "begins with its token"},
        {"s3cret,name=a", "begins with its token"},
        {"read_only s3cret", "word 2 is not a setting"},
        {"s3cret name=../a", "not a caller's name"},
        {"s3cret name=", "not a caller's name"},
        {"s3cret name=operator", "is taken"},
        {"s3cret name=a name=b", "name is given twice"},
        {"s3cret memory=0", "memory must be a size"},
        {"s3cret store=1,5G", "store must be a size"},
        {"s3cret weight=0", "weight must be a number"},
        {"s3cret\xC2\xA0name=a", "no-break space"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct daemon *daemon =
            daemon_spawn((struct daemon_options){.flags = LIST("--token-file", token_file(cases[i][0]))});
        assert_int_equal(daemon_wait_exit(daemon), 1);
        expect_text(daemon_log(daemon), cases[i][1]);
        assert_null(strstr(daemon_log(daemon), "s3cret"));
    }
}

TEST(the_status_the_log_and_the_metrics_say_who_calls)
{
    const char *file = token_file("o#p== # the operator\r\na\tName=search store=8K memory=2M weight=2 shared\r\nr "
                                  "name=search read_only\r\nm name=m metrics");
    struct daemon *daemon = DAEMON(.flags = LIST("--token-file", file), .token = "o#p=="), *search = as(daemon, "a");
    expect_status(put_bytes(search, "w", 100), 201);
    expect_small_product(search);
    struct reply status = http_get(as(daemon, "r"), "/v1/status");
    assert_string_equal(reply_string(status, "caller.name"), "search");
    assert_true(reply_number(status, "caller.limits.store") == 8192 &&
                reply_number(status, "caller.limits.memory") == 2 << 20);
    assert_true(reply_number(status, "caller.weight") == 2 && reply_number(status, "caller.store_bytes") == 100);
    assert_true(cJSON_IsTrue(reply_field(status, "caller.read_only")) &&
                cJSON_IsFalse(reply_field(status, "caller.shared")));
    assert_null(reply_field(status, "callers"));
    assert_int_equal(cJSON_GetArraySize(reply_field(http_get(daemon, "/v1/status"), "callers")), 3);
    assert_true(daemon_metric(as(daemon, "m"), "matmuld_caller_store_bytes{caller=\"search\"}") == 100);
    assert_true(daemon_metric(daemon, "matmuld_caller_requests_total{caller=\"search\"}") == 3);
    assert_true(daemon_metric(search, "matmuld_caller_device_seconds_total{caller=\"search\"}") > 0);
    WAIT_UNTIL(daemon_status(search, "caller.memory_bytes") == 0);

    const char *trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    CALL(search, .path = "/v1/devices", .headers = LIST(text("traceparent: 00-%s-0000000000000000-01", trace)));
    CALL(search, .path = "/v1/jobs", .headers = LIST(text("traceparent: 00-%s-00f067aa0ba902b7-01", trace)));
    expect_text(daemon_wait_log(daemon, "path=/v1/jobs"), text("caller=search trace_id=%s\n", trace));
    assert_null(strstr(strstr(daemon_log(daemon), trace) + 1, trace));

    expect_error(CALL(search, .path = "/v1/status", .headers = LIST("Matmul-Caller: operator")), 403, "forbidden",
                 "only the operator");
    expect_error(CALL(daemon, .path = "/v1/status", .headers = LIST("Matmul-Caller: ../x")), 400, "bad_request",
                 "caller's name");
    expect_error(CALL(daemon, .path = "/v1/status", .headers = LIST("Matmul-Caller: m", "Matmul-Caller: search")), 400,
                 "bad_request", "m, search");
}

TEST(lists_and_deletes_by_prefix_with_shared_names_between)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--token-file", token_file("op\na name=a shared")), .token = "op"),
                  *a = as(daemon, "a");
    for (const char *const *name = LIST("l", "m.1", "m.3", "m.4", "n"); *name; name++)
        expect_status(put_bytes(daemon, *name, 1), 201);
    for (const char *const *name = LIST("m", "m.2", "m.3", "m0"); *name; name++)
        expect_status(put_bytes(a, *name, 2), 201);
    assert_string_equal(listed_names(a, "?prefix="), "l* m m.1* m.2 m.3 m.4* m0 n* ");
    assert_string_equal(listed_names(a, "?prefix=m."), "m.1* m.2 m.3 m.4* ");
    expect_field(http_get(a, "/v1/matrices/m.3?format=none"), "shape", "[2]");
    for (const char *const *query =
             LIST("", "?prefix", "?prefix=", "?prefix=m&prefix=n", "?prefix=&prefix=m", "?prefix=m%00");
         *query; query++)
        expect_error(http_delete(a, text("/v1/matrices%s", *query)), 400, "bad_request", "prefix");
    expect_field(http_delete(a, "/v1/matrices?prefix=m."), "deleted", "2");
    assert_string_equal(listed_names(a, "?prefix=m"), "m m.1* m.3* m.4* m0 ");
    assert_string_equal(listed_names(daemon, ""), "l m.1 m.3 m.4 n ");
}

TEST(an_etag_does_not_count_the_writes_of_others)
{
    struct daemon *a = DAEMON(.flags = LIST("--token-file", token_file(TEAMS)), .token = "a");
    uint64_t first = strtoull(reply_header(put_bytes(a, "w", 1), "ETag") + 1, NULL, 16);
    put_bytes(as(a, "b"), "w", 1);
    assert_int_equal(strtoull(reply_header(put_bytes(a, "w", 1), "ETag") + 1, NULL, 16), first + 1);
}

TEST(the_operator_lists_and_cancels_everyones_jobs)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--token-file", token_file(TEAMS), ENDLESS_FLAGS), .token = "op");
    await_job(daemon, submit_job(as(daemon, "a"), "/v1/matmul?async=true", bytes_of(SMALL_PRODUCT)));
    const char *job = start_endless_job(as(daemon, "b"), "");
    struct reply all = http_get(daemon, "/v1/jobs"), own = http_get(as(daemon, "b"), "/v1/jobs");
    assert_string_equal(text("%s %s %s %s", reply_string(all, "jobs.0.caller"), reply_string(all, "jobs.0.state"),
                             reply_string(all, "jobs.1.caller"), reply_string(all, "jobs.1.state")),
                        "a done b running");
    assert_string_equal(text("/v1/jobs/%s", reply_string(own, "jobs.0.id")), job);
    assert_null(reply_field(own, "jobs.1"));
    expect_status(http_delete(daemon, job), 204);
    assert_string_equal(state_of_job(as(daemon, "b"), job), "cancelled");
}

/* These files are as any release before callers wrote them: NAME.npy, at the top. */
TEST(an_earlier_data_dir_is_the_operators_and_callers_get_folders)
{
    uint64_t seed = 3;
    const char *folder = temp_folder();
    struct tensor *matrices[3];
    const char *const *names = LIST("w", "callers", "a");
    for (int i = 0; i < 3; i++)
        file_write(text("%s/%s.npy", folder, names[i]),
                   npy_encode(matrices[i] = tensor_random(F32, SHAPE(3, 5 + i), &seed)));
    const char *const *flags = LIST("--data-dir", folder, "--token-file", token_file(TEAMS));
    struct daemon *daemon = DAEMON(.flags = flags, .token = "op"), *a = as(daemon, "a");
    assert_string_equal(listed_names(a, ""), "");
    expect_status(http_put(a, "/v1/matrices/w", json("[[1, 2]]")), 201);
    expect_status(http_post(a, "/v1/matrices/w/rows", json("[[3, 4]]")), 200);
    expect_status(http_post(a, "/v1/steps",
                            json("{'steps': [{'op': 'add', 'a': 'w', 'b': 1, 'store': 'x'}, {'op': 'add', 'a': 'w', "
                                 "'b': 2, 'store': 'y'}]}")),
                  200);
    expect_status(http_delete(a, "/v1/matrices/x"), 204);
    daemon_stop(daemon);
    assert_int_equal(access(text("%s/callers/a/y.npy", folder), R_OK), 0);

    daemon = DAEMON(.flags = LIST("--data-dir", folder, "--token-file", token_file("op")), .token = "op");
    assert_null(strstr(daemon_log(daemon), "skipped"));
    assert_string_equal(listed_names(daemon, ""), "a callers w ");
    for (int i = 0; i < 3; i++)
        expect_same_tensor(reply_tensor(http_get(daemon, text("/v1/matrices/%s", names[i]))), matrices[i]);
    expect_field(CALL(daemon, .path = "/v1/matrices/w?format=json", .headers = LIST("Matmul-Caller: a")), "data",
                 "[[1,2],[3,4]]");
    expect_status(CALL(daemon, .path = "/v1/matrices/x", .headers = LIST("Matmul-Caller: a")), 404);
}

TEST(quotas_bind_only_their_caller)
{
    struct daemon *a =
        DAEMON(.flags = LIST("--token-file", token_file("a name=a store=1000 memory=1M\nb name=b")), .token = "a");
    expect_status(put_bytes(a, "w", 900), 201);
    expect_status(put_bytes(a, "w", 990), 200);
    expect_error(put_bytes(a, "v", 11), 507, "store_full", "store quota is 1000");
    expect_error(http_post(a, "/v1/matrices/w/rows", npy_encode(tensor_zeros(I8, SHAPE(11)))), 507, "store_full",
                 "quota");
    for (const char *const *query = LIST("", "&async=true", "&ttl_s=9"); *query; query++)
        expect_error(http_post(a, text("/v1/matmul?store=v%s", *query), bytes_of(SMALL_PRODUCT)), 507, "store_full",
                     "quota");

    struct bytes outer = json("{'a': {'data': [1], 'shape': [400, 1], 'strides': [0, 0]}, 'b': {'data': [1], 'shape': "
                              "[1, 400], 'strides': [0, 0]}, 'format': 'none'}");
    expect_error(http_post(a, "/v1/matmul", outer), 413, "too_large", "memory quota");
    expect_error(put_bytes(a, "v", 2 << 20), 413, "too_large", "memory quota");
    /* A GPU lets go of a temporary that was refused a moment later. */
    WAIT_UNTIL(daemon_status(a, "caller.memory_bytes") == 0);
    struct region *region = region_open(a, 1 << 20, "");
    expect_error(http_post(a, "/v1/matmul", bytes_of(SMALL_PRODUCT)), 429, "overloaded", "memory quota");
    expect_status(put_bytes(as(a, "b"), "v", 2 << 20), 201);
    expect_status(http_post(as(a, "b"), "/v1/matmul", outer), 200);
    assert_int_equal(daemon_status(a, "caller.refusals"), 6);
    region_close(region);
    WAIT_UNTIL(daemon_status(a, "caller.memory_bytes") == 0);
    expect_small_product(a);
}

TEST(sighup_applies_names_quotas_and_weights)
{
    const char *file = token_file("op\na name=a store=100 weight=3\nb name=b shared");
    struct daemon *daemon = DAEMON(.flags = LIST("--token-file", file), .token = "op"), *a = as(daemon, "a");
    expect_status(put_bytes(a, "w", 100), 201);
    expect_status(put_bytes(as(daemon, "b"), "kept", 1), 201);
    file_write(file, bytes_of("op\na name=a store=10\nc name=a read_only"));
    kill(daemon->pid, SIGHUP);
    daemon_wait_log(daemon, "now 3");
    assert_int_equal(daemon_status(a, "caller.weight"), 1);
    expect_status(put_bytes(a, "w", 50), 200);
    expect_error(put_bytes(a, "v", 1), 507, "store_full", "quota is 10");
    assert_string_equal(listed_names(as(daemon, "c"), ""), "w ");
    expect_status(http_get(as(daemon, "b"), "/v1/matrices"), 401);
    expect_status(CALL(daemon, .path = "/v1/matrices/kept", .headers = LIST("Matmul-Caller: b")), 200);
    file_write(file, bytes_of("op\na name=a store=1G weight=x"));
    kill(daemon->pid, SIGHUP);
    daemon_wait_log(daemon, "keeping the old tokens");
    assert_int_equal(daemon_status(a, "caller.limits.store"), 10);
}

TEST(callers_that_hold_nothing_do_not_pile_up)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--log-requests", "false"));
    const char *const *keeper = LIST("Matmul-Caller: keeper");
    expect_status(CALL(daemon, .method = "PUT", .path = "/v1/matrices/w", .body = json("[5]"), .headers = keeper), 201);
    for (int i = 0; i < 5000; i++)
        expect_status(CALL(daemon, .path = "/v2", .headers = LIST(text("Matmul-Caller: visitor-%d", i))), 200);
    assert_in_range(cJSON_GetArraySize(reply_field(http_get(daemon, "/v1/status"), "callers")), 2, 4100);
    expect_field(CALL(daemon, .path = "/v1/matrices/w?format=json", .headers = keeper), "data", "[5]");
}

TEST(whoever_holds_the_most_memory_is_refused)
{
    struct daemon *a = DAEMON(.flags = LIST("--token-file", token_file(TEAMS), "--memory", "16M"), .token = "a"),
                  *b = as(a, "b");
    region_open(a, 8 << 20, "");
    struct region *second = region_open(a, 6 << 20, "");
    expect_error(http_post(a, "/v1/regions", json("{'bytes': 4096}")), 429, "overloaded", "other callers");
    expect_error(http_post(a, "/v1/regions", json("{'bytes': %d}", 15 << 20)), 413, "too_large", "other callers");
    expect_small_product(b);
    expect_status(put_bytes(b, "w", 1 << 20), 201);

    /* The limit holds, and room is kept for this as it comes free. */
    double refused_ms = now_ms();
    expect_error(put_bytes(b, "v", 3 << 20), 429, "overloaded", "memory");
    region_close(second);
    WAIT_UNTIL(daemon_status(a, "caller.memory_bytes") == 8 << 20);
    assert_true(put_bytes(a, "v", 6 << 20).status == 429 || now_ms() - refused_ms > 3000);
    expect_status(put_bytes(b, "v", 3 << 20), 201);
}

TEST(a_lone_caller_may_fill_the_memory_with_regions)
{
    struct daemon *a =
        DAEMON(.flags = LIST("--token-file", token_file("op\na name=a"), "--memory", "16M"), .token = "a");
    region_open(a, 16 << 20, "");
    assert_int_equal(daemon_status(a, "memory_bytes"), 16 << 20);
}

TEST(whoever_holds_most_of_the_queue_is_refused_and_waits_longest)
{
    struct daemon *a =
        DAEMON(.flags = LIST("--token-file", token_file(TEAMS), "--queue-depth", "4", "--drain-s", "0", ENDLESS_FLAGS),
               .token = "a");
    for (int i = 0; i < 4; i++)
        start_endless_job(a, "");
    for (int i = 0; i < 4; i++)
        submit_job(a, "/v1/matmul?async=true", endless_body(a));
    expect_error(http_post(a, "/v1/matmul", bytes_of(SMALL_PRODUCT)), 429, "overloaded", "queue_depth");
    expect_small_product(as(a, "b"));
    start_endless_job(as(a, "b"), "");
    assert_int_equal(daemon_status(a, "caller.queued"), 4);
}

static int status_on(const int *peer, const char *token)
{
    socket_send(*peer, request_head("GET", "/v1/devices", 0, text("Authorization: Bearer %s\r\n", token)));
    return socket_read_reply(*peer).status;
}

TEST(whoever_holds_the_most_connections_is_refused)
{
    struct daemon *a = DAEMON(.flags = LIST("--token-file", token_file(TEAMS), "--max-connections", "4"), .token = "a");
    expect_status(http_get(a, "/v1/devices"), 200);
    for (int i = 0; i < 3; i++)
        assert_int_equal(status_on(peer_open(a), "a"), 200);
    assert_int_equal(status_on(peer_open(a), "a"), 429);
    assert_int_equal(status_on(peer_open(a), "wrong"), 429);
    int *peer = peer_open(a);
    for (int i = 0; i < 2; i++)
        assert_int_equal(status_on(peer, "b"), 200);
}

struct crowd {
    struct daemon *daemon;
    struct tensor *shared;
};

static void multiply_shared(void *context, int index)
{
    const struct crowd *crowd = context;
    uint64_t seed = 1 + (uint64_t)index;
    struct product product = product_random(F32, 1, 300, 400, &seed);
    product.b = crowd->shared;
    expect_computed(product, reply_tensor(CALL(crowd->daemon, .path = "/v1/matmul?b=w", .body = npy_encode(product.a),
                                               .headers = LIST(text("Matmul-Caller: c%d", index)))));
}

/* Each has one request at a time, so any batch is of several callers. */
TEST(callers_on_a_shared_matrix_run_as_one_and_each_is_charged)
{
    uint64_t seed = 99;
    const char *lines = "op\n";
    for (int i = 0; i < 8; i++)
        lines = text("%st%d name=c%d shared\n", lines, i, i);
    struct crowd crowd = {DAEMON(.flags = LIST("--token-file", token_file(lines)), .token = "op"),
                          tensor_random(F32, SHAPE(400, 300), &seed)};
    expect_status(http_put(crowd.daemon, "/v1/matrices/w", npy_encode(crowd.shared)), 201);
    WAIT_UNTIL(
        (run_threads(8, multiply_shared, &crowd), daemon_metric(crowd.daemon, "matmuld_jobs_shared_total") >= 16));
    for (int i = 0; i < 8; i++)
        assert_true(daemon_metric(crowd.daemon, text("matmuld_caller_device_seconds_total{caller=\"c%d\"}", i)) > 0);
    assert_true(daemon_metric(crowd.daemon, "matmuld_caller_device_seconds_total{caller=\"operator\"}") == 0);
}

static const char *curl_as(int uid, const struct daemon *daemon, const char *options, const char *path)
{
    const char *output = text("%s/output", temp_folder());
    const char *socket = daemon->unix_socket ? text("--unix-socket %s", daemon->unix_socket) : "";
    assert_int_equal(
        system(text("setpriv --reuid %d --regid %d --clear-groups curl -q -sS --noproxy '*' %s %s '%s%s' >%s", uid, uid,
                    socket, options, daemon->url, path, output)),
        0);
    return file_read(output).data;
}

TEST(each_local_user_is_a_caller)
{
    skip_unless(geteuid() == 0, "root, to call as other users");
    const char *folder = temp_folder();
    chmod(folder, 0755);
    for (const char *const *address = LIST("127.0.0.1:0", "[::1]:0", text("unix:%s/socket", folder)); *address;
         address++) {
        if (**address == '[' && access("/proc/net/if_inet6", F_OK) != 0)
            continue;
        struct daemon *daemon = DAEMON(.flags = LIST("--listen", *address));
        if (daemon->unix_socket)
            chmod(daemon->unix_socket, 0666);
        expect_status(put_bytes(daemon, "w", 3), 201);
        assert_string_equal(reply_string(http_get(daemon, "/v1/status"), "caller.name"), "operator");
        expect_text(curl_as(4001, daemon, "", "/v1/status"), "\"uid-4001\"");
        expect_text(curl_as(4001, daemon, "-X DELETE", "/v1/matrices/w"), "not_found");
        expect_text(curl_as(4001, daemon, "-H 'Matmul-Caller: operator'", "/v1/matrices/w"), "forbidden");
        expect_text(curl_as(4001, daemon, "-X PUT -d '[1]'", "/v1/matrices/mine"), "\"mine\"");
        expect_text(curl_as(4002, daemon, "", "/v1/matrices/mine"), "not_found");
        expect_status(CALL(daemon, .path = "/v1/matrices/mine", .headers = LIST("Matmul-Caller: uid-4001")), 200);
    }
    struct daemon *open = DAEMON(.flags = LIST("--allow-anonymous"));
    expect_status(put_bytes(open, "w", 3), 201);
    expect_text(curl_as(4001, open, "", "/v1/matrices"), "\"w\"");
}

/* The kernel shows a socket that has been closed as root's, whoever had it. */
TEST(a_peer_that_has_already_gone_is_nobody)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--log-requests"));
    expect_status(put_bytes(daemon, "w", 3), 201);
    kill(daemon->pid, SIGSTOP);
    WAIT_UNTIL(strstr(file_read(text("/proc/%d/stat", daemon->pid)).data, ") T "));
    peer_close(peer_sending(daemon, request_head("DELETE", "/v1/matrices/w", 0, "")));
    kill(daemon->pid, SIGCONT);
    expect_text(daemon_wait_log(daemon, "method=DELETE"), "caller=uid-unknown code=forbidden");
    expect_status(http_get(daemon, "/v1/matrices/w"), 200);
}

int main(void)
{
    return RUN_TESTS(
        cmocka_unit_test(a_faulty_line_is_named_and_no_token_is_quoted),
        cmocka_unit_test(the_status_the_log_and_the_metrics_say_who_calls),
        cmocka_unit_test(lists_and_deletes_by_prefix_with_shared_names_between),
        cmocka_unit_test(an_etag_does_not_count_the_writes_of_others),
        cmocka_unit_test(the_operator_lists_and_cancels_everyones_jobs),
        cmocka_unit_test(an_earlier_data_dir_is_the_operators_and_callers_get_folders),
        cmocka_unit_test(quotas_bind_only_their_caller), cmocka_unit_test(callers_that_hold_nothing_do_not_pile_up),
        cmocka_unit_test(sighup_applies_names_quotas_and_weights),
        cmocka_unit_test(whoever_holds_the_most_memory_is_refused),
        cmocka_unit_test(a_lone_caller_may_fill_the_memory_with_regions),
        cmocka_unit_test(whoever_holds_most_of_the_queue_is_refused_and_waits_longest),
        cmocka_unit_test(whoever_holds_the_most_connections_is_refused),
        cmocka_unit_test(callers_on_a_shared_matrix_run_as_one_and_each_is_charged),
        cmocka_unit_test(each_local_user_is_a_caller), cmocka_unit_test(a_peer_that_has_already_gone_is_nobody));
}
