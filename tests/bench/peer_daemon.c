/* Stores a sample's operands in the daemon, and multiplies them by name. */
#include "bench/peer_daemon.h"

#include <cjson/cJSON.h>
#include <stdio.h>
#include <string.h>

static bool call(struct peer *peer, const struct message *message, struct error *err)
{
    struct client *client = ((struct daemon_peer *)peer)->client;
    return client_send(client, message, err) && client_receive(client, err);
}

static bool post(struct peer *peer, const char *options, struct error *err)
{
    struct message message;
    message_begin(&message, "POST", "%s&a=a&b=b&%s", ((struct daemon_peer *)peer)->target, options);
    return call(peer, &message, err);
}

static bool load(struct peer *peer, const struct sample *sample, struct error *err)
{
    const struct shape *shape = ((struct daemon_peer *)peer)->shape;
    struct message a;
    struct message b;
    message_begin(&a, "PUT", "/v1/matrices/a");
    message_add_npy(&a, sample, OPERAND_A, shape->trans_a);
    message_begin(&b, "PUT", "/v1/matrices/b");
    message_add_npy(&b, sample, OPERAND_B, shape->trans_b);
    return call(peer, &a, err) && call(peer, &b, err);
}

/* Keeps one of the GPU's threads busy until the timed job has been enqueued behind it. Then, as for cuBLAS, the time
   spans the device's work alone. */
static bool hold_queue(struct peer *peer, struct error *err)
{
    static const char long_sums[] = "{\"a\": {\"data\": [1], \"shape\": [2, 32768], \"strides\": [0, 0]}, "
                                    "\"b\": {\"data\": [1], \"shape\": [32768, 2], \"strides\": [0, 0]}}";
    struct message message;
    message_begin(&message, "POST", "/v1/matmul?dtype=f32&kernel=naive&async=true&store=held&ttl_s=60");
    message_add(&message, long_sums, sizeof long_sums - 1);
    return call(peer, &message, err);
}

static bool run(struct peer *peer, const struct sample *sample, double *time_ms, struct error *err)
{
    (void)sample;
    /* A slow peer's turn may have outlasted the connection's idle timeout. */
    client_reconnect(((struct daemon_peer *)peer)->client);
    if (((struct daemon_peer *)peer)->holds_queue && !hold_queue(peer, err))
        return false;
    /* A temporary stays on the device, as a peer's result does. */
    if (!post(peer, "store=out&ttl_s=60", err))
        return false;
    const char *body = ((struct daemon_peer *)peer)->client->body;
    cJSON *reply = cJSON_Parse(body);
    *time_ms = cJSON_GetNumberValue(cJSON_GetObjectItem(cJSON_GetObjectItem(reply, "timings"), "kernel_ms"));
    const char *recipe = cJSON_GetStringValue(cJSON_GetObjectItem(reply, "recipe"));
    (void)snprintf(peer->description, sizeof peer->description, "%s", recipe ? recipe : "");
    cJSON_Delete(reply);
    return *time_ms > 0 || error_set(err, ERROR_INTERNAL, "the reply has no kernel time: %.400s", body);
}

static bool fetch(struct peer *peer, struct sample *sample, struct error *err)
{
    const struct client *client = ((struct daemon_peer *)peer)->client;
    if (!post(peer, "format=raw", err))
        return false;
    if (client->body_bytes != sample->out->size_bytes)
        return error_set(err, ERROR_VERIFICATION_FAILED, "the result has %zu bytes, not %zu", client->body_bytes,
                         sample->out->size_bytes);
    memcpy(sample->out->data, client->body, client->body_bytes);
    return true;
}

struct peer *daemon_peer_open(const struct daemon *daemon, const char *route, const struct shape *shape,
                              const struct mode *mode, bool holds_queue)
{
    struct daemon_peer *peer = arena_allocate(sizeof *peer);
    *peer = (struct daemon_peer){.peer = {.name = "matmuld", .load = load, .run = run, .fetch = fetch},
                                 .client = client_open(daemon),
                                 .shape = shape,
                                 .holds_queue = holds_queue};
    (void)snprintf(peer->target, sizeof peer->target, "%sout_dtype=%s&precision=%s%s%s", route,
                   dtype_name(mode->out_dtype), mode_precision_name(mode), shape->trans_a ? "&trans_a=true" : "",
                   shape->trans_b ? "&trans_b=true" : "");
    return &peer->peer;
}
