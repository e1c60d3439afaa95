#include "soak/traffic.h"

#include <unistd.h>

#include "api/async.h"

enum { SHARED_ROWS = 48, SHARED_COLUMNS = 40, WARM_UP_ROUNDS = 3000 };

static const struct tensor *shared_matrix;

static struct product small_product(uint64_t *seed)
{
    static const enum type mix[] = {F32, F32, F32, F64, BF16, C64, I32};
    enum type type = mix[random_between(seed, 0, COUNT_OF(mix) - 1)];
    int64_t m = random_between(seed, 1, 16), n = random_between(seed, 1, 16), k = random_between(seed, 1, 16);
    struct product product = product_random(type, m, n, k, seed);
    product.c = random_between(seed, 0, 3) ? NULL : tensor_random(type, SHAPE(m, n), seed);
    return product;
}

/* A 429 is a right answer too, after which the caller tries again. */
static struct reply call_patiently(const struct daemon *daemon, struct call call)
{
    struct reply reply;
    WAIT_UNTIL((reply = http_call(daemon, call)).status != 429);
    return reply;
}

#define SEND(...) call_patiently(daemon, (struct call){__VA_ARGS__})

static void send_npy(const struct daemon *daemon, struct product product, const char *query)
{
    expect_product(SEND(.path = product_path(product, query), .body = product_body(product)), product);
}

static void send_other_body(const struct daemon *daemon, uint64_t *seed)
{
    int m = (int)random_between(seed, 1, 12), n = (int)random_between(seed, 1, 12),
        form = (int)random_between(seed, 0, 2);
    struct product product = product_random(F64, m, n, 9, seed);
    struct call call = {.path = "/v1/matmul"};
    const struct part *parts = PARTS({"a", npy_encode(product.a)}, {"b", npy_encode(product.b)});
    if (form == 0)
        call.body = json("{'a': %s, 'b': %s}", tensor_json(product.a), tensor_json(product.b));
    else if (form == 1)
        call.parts = parts;
    else
        call = (struct call){.path = text("/v1/matmul?m=%d&n=%d&k=9&dtype=f64", m, n),
                             .body = JOIN(product.a->bytes, product.b->bytes)};
    expect_product(call_patiently(daemon, call), product);
}

static void send_other_operation(const struct daemon *daemon, uint64_t *seed)
{
    struct product product = {.a = tensor_random(F32, SHAPE(3, 5, 7), seed), .is_add = random_between(seed, 0, 1)};
    product.b = tensor_random(F32, SHAPE(3, 1, 7), seed);
    product.equation = product.is_add ? NULL : "bij,bkj->kbi";
    product.activation = random_between(seed, 0, 1) ? "gelu" : NULL;
    send_npy(daemon, product, "");
}

static void use_shared_matrix(const struct daemon *daemon, uint64_t *seed)
{
    struct product product = {.a = tensor_random(F32, SHAPE(SHARED_ROWS), seed), .b = shared_matrix};
    expect_product(SEND(.path = "/v1/matmul?b=shared", .body = npy_encode(product.a)), product);
}

static int store_and_use(const struct daemon *daemon, int caller, uint64_t *seed)
{
    struct product product = small_product(seed);
    product.c = NULL;
    struct reply put = SEND(.method = "PUT", .path = text("/v1/matrices/w%d", caller), .body = npy_encode(product.b));
    assert_in_range(put.status, 200, 201);
    const char *path = text("/v1/matmul?b=w%d&store=out%d&ttl_s=600", caller, caller);
    expect_status(SEND(.path = path, .body = npy_encode(product.a)), 200);
    expect_product(SEND(.path = text("/v1/matrices/out%d", caller)), product);
    return 3;
}

static int run_async(const struct daemon *daemon, uint64_t *seed)
{
    struct product product = small_product(seed);
    struct reply accepted = expect_status(SEND(.path = "/v1/matmul?async=true", .body = product_body(product)), 202);
    const char *job = reply_header(accepted, "Location");
    await_job(daemon, job);
    expect_product(SEND(.path = text("%s/result", job)), product);
    expect_status(http_delete(daemon, job), 204);
    return 4;
}

static void send_malformed(const struct daemon *daemon, uint64_t *seed)
{
    struct bytes bodies[] = {product_body(product_random(F32, 5, 6, 7, seed)),
                             json("{'a': [[1.5, 2], [3, 4]], 'b': {'data': [5, 6, 7, 8], 'shape': [2, 2]}}"),
                             json("{'a': [[1, 2, 3]], 'b': [[1], [2]]}"), json("{'a': [[1], [2, 3]], 'b': 'shared'}")};
    int64_t kind = random_between(seed, 0, COUNT_OF(bodies) - 1);
    if (kind < 2)
        bodies[kind].size = (size_t)random_between(seed, 8, (int64_t)bodies[kind].size - 1);
    expect_error(SEND(.path = "/v1/matmul", .body = bodies[kind]), 400, kind == 2 ? "shape_mismatch" : "bad_request",
                 "");
}

/* In the headers, in the body, or with the job under way. */
static void drop_midway(const struct daemon *daemon, uint64_t *seed)
{
    struct bytes body = product_body(small_product(seed));
    const char *head = text("POST /v1/matmul HTTP/1.1\r\nHost: localhost\r\nContent-Length: %zu\r\n\r\n", body.size);
    struct bytes request = JOIN(bytes_of(head), body);
    if (random_between(seed, 0, 2))
        request.size = (size_t)random_between(seed, 1, (int64_t)request.size - 1);
    int socket = socket_open(daemon);
    socket_send(socket, request);
    close(socket);
}

static int send_sound(const struct daemon *daemon, int caller, uint64_t *seed)
{
    int64_t per_mille = random_between(seed, 0, 999);
    if (per_mille < 30)
        return store_and_use(daemon, caller, seed);
    if (per_mille < 60)
        return run_async(daemon, seed);
    if (per_mille < 62)
        send_npy(daemon, product_random(F32, random_between(seed, 64, 300), 100, 70, seed), "");
    else if (per_mille < 150)
        send_other_operation(daemon, seed);
    else if (per_mille < 300)
        use_shared_matrix(daemon, seed);
    else if (per_mille < 550)
        send_other_body(daemon, seed);
    else
        send_npy(daemon, small_product(seed), per_mille < 600 ? "verify=true&format=json" : "");
    return 1;
}

int traffic_send(const struct daemon *daemon, int caller, uint64_t *seed)
{
    /* A sound kind takes 1.15 requests on average, so 11.4% of the kinds are a tenth of the requests. */
    int64_t per_mille = random_between(seed, 0, 999);
    if (per_mille >= 114)
        return send_sound(daemon, caller, seed);
    if (per_mille % 2)
        send_malformed(daemon, seed);
    else
        drop_midway(daemon, seed);
    return 1;
}

void traffic_prepare(const struct daemon *daemon)
{
    uint64_t seed = 0;
    shared_matrix = tensor_random(F32, SHAPE(SHARED_ROWS, SHARED_COLUMNS), &seed);
    expect_status(http_put(daemon, "/v1/matrices/shared", npy_encode(shared_matrix)), 201);
    for (int round = 0; round < WARM_UP_ROUNDS; round++) {
        void *mark = arena_mark();
        send_sound(daemon, 0, &seed);
        arena_release(mark);
    }
}
