/* Sends a sample to the daemon as two .npy files. */
#include "bench/peer_daemon.h"

#include <cjson/cJSON.h>
#include <stdio.h>
#include <string.h>

static bool post(struct peer *peer, const struct sample *sample, const char *format, struct error *err)
{
    struct daemon_peer *daemon = (struct daemon_peer *)peer;
    struct message message;
    message_begin(&message, "POST", "%s&format=%s", daemon->target, format);
    message_add_npy(&message, sample, OPERAND_A, daemon->shape->trans_a);
    message_add_npy(&message, sample, OPERAND_B, daemon->shape->trans_b);
    return client_send(daemon->client, &message, err) && client_receive(daemon->client, err);
}

/* A slow peer's turn may have outlasted the connection's idle timeout. */
static bool load(struct peer *peer, const struct sample *sample, struct error *err)
{
    (void)sample, (void)err;
    client_reconnect(((struct daemon_peer *)peer)->client);
    return true;
}

static bool run(struct peer *peer, const struct sample *sample, double *time_ms, struct error *err)
{
    if (!post(peer, sample, "none", err))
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
    if (!post(peer, sample, "raw", err))
        return false;
    if (client->body_bytes != sample->out->size_bytes)
        return error_set(err, ERROR_VERIFICATION_FAILED, "the result has %zu bytes, not %zu", client->body_bytes,
                         sample->out->size_bytes);
    memcpy(sample->out->data, client->body, client->body_bytes);
    return true;
}

struct peer *daemon_peer_open(const struct daemon *daemon, const char *route, const struct shape *shape,
                              const struct mode *mode)
{
    struct daemon_peer *peer = arena_allocate(sizeof *peer);
    *peer = (struct daemon_peer){.peer = {.name = "matmuld", .load = load, .run = run, .fetch = fetch},
                                 .client = client_open(daemon),
                                 .shape = shape};
    (void)snprintf(peer->target, sizeof peer->target, "%sout_dtype=%s&precision=%s%s%s", route,
                   dtype_name(mode->out_dtype), mode_precision_name(mode), shape->trans_a ? "&trans_a=true" : "",
                   shape->trans_b ? "&trans_b=true" : "");
    return &peer->peer;
}
