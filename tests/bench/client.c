/* Sends from the caller's buffers, and receives into one that is reused. */
#include "bench/client.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "support/http.h"

enum { HEAD_BYTES = 4096 };

void message_begin(struct message *message, const char *method, const char *target_format, ...)
{
    *message = (struct message){.method = method};
    va_list args;
    va_start(args, target_format);
    (void)vsnprintf(message->target, sizeof message->target, target_format, args);
    va_end(args);
}

void message_add(struct message *message, const void *data, size_t size_bytes)
{
    message->pieces[message->piece_count++] = (struct iovec){(void *)data, size_bytes};
}

void message_add_npy(struct message *message, const struct sample *sample, enum operand operand, bool transposed)
{
    const struct gemm *gemm = &sample->gemm;
    const struct blob *blob = operand == OPERAND_A ? sample->a : sample->b;
    int64_t rows = operand == OPERAND_A ? gemm->m : gemm->k;
    int64_t cols = operand == OPERAND_A ? gemm->k : gemm->n;
    const int64_t shape[] = {gemm->batch, transposed ? cols : rows, transposed ? rows : cols};
    enum dtype dtype = operand == OPERAND_A ? gemm->a.dtype : gemm->b.dtype;
    struct view view = gemm->batch > 1 ? view_contiguous(dtype, 3, shape) : view_contiguous(dtype, 2, shape + 1);
    char *header = message->npy_headers[message->piece_count / 2];
    message_add(message, header, npy_write_header(&view, header));
    message_add(message, blob->data, blob->size_bytes);
}

size_t message_body_bytes(const struct message *message)
{
    size_t size_bytes = 0;
    for (int i = 0; i < message->piece_count; i++)
        size_bytes += message->pieces[i].iov_len;
    return size_bytes;
}

static void close_client(void *context)
{
    struct client *client = context;
    close(client->socket);
    free(client->body);
}

void client_reconnect(struct client *client)
{
    if (client->socket >= 0)
        close(client->socket);
    client->socket = socket_open(client->server);
    setsockopt(client->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

struct client *client_open(const struct daemon *server)
{
    struct client *client = arena_allocate(sizeof *client);
    *client = (struct client){.server = server, .socket = -1};
    client_reconnect(client);
    return arena_adopt(client, close_client);
}

bool client_send(struct client *client, const struct message *message, struct error *err)
{
    char head[HEAD_BYTES];
    int head_bytes = snprintf(
        head, sizeof head, "%s %s HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %zu\r\n%s%s%s\r\n", message->method,
        message->target, message_body_bytes(message), message->token ? "Authorization: Bearer " : "",
        message->token ? message->token : "", message->token ? "\r\n" : "");
    struct iovec pieces[1 + MESSAGE_MAX_PIECES] = {{head, head_bytes}};
    memcpy(pieces + 1, message->pieces, sizeof message->pieces);
    struct msghdr rest = {.msg_iov = pieces, .msg_iovlen = 1 + message->piece_count};
    while (rest.msg_iovlen > 0) {
        ssize_t sent = sendmsg(client->socket, &rest, MSG_NOSIGNAL);
        if (sent < 0)
            return error_set(err, ERROR_UNAVAILABLE, "sending %s: %s", message->target, strerror(errno));
        for (; rest.msg_iovlen > 0 && (size_t)sent >= rest.msg_iov->iov_len; rest.msg_iovlen--)
            sent -= (ssize_t)rest.msg_iov++->iov_len;
        if (rest.msg_iovlen > 0)
            *rest.msg_iov = (struct iovec){(char *)rest.msg_iov->iov_base + sent, rest.msg_iov->iov_len - sent};
    }
    return true;
}

static bool receive_body(struct client *client, const char *start, size_t start_bytes, struct error *err)
{
    if (client->body_bytes >= client->capacity_bytes) {
        free(client->body);
        client->body = malloc(client->body_bytes + HEAD_BYTES);
        client->capacity_bytes = client->body ? client->body_bytes + HEAD_BYTES : 0;
    }
    if (!client->body)
        return error_out_of_memory(err);
    if (start_bytes > client->body_bytes)
        return error_set(err, ERROR_INTERNAL, "the reply is longer than its Content-Length");
    memcpy(client->body, start, start_bytes);
    for (size_t have = start_bytes; have < client->body_bytes;) {
        ssize_t received = recv(client->socket, client->body + have, client->body_bytes - have, 0);
        if (received <= 0)
            return error_set(err, ERROR_UNAVAILABLE, "the reply ended after %zu of %zu bytes", have,
                             client->body_bytes);
        have += received;
    }
    client->body[client->body_bytes] = '\0';
    return true;
}

bool client_receive(struct client *client, struct error *err)
{
    static const char length_name[] = "\r\nContent-Length:";
    char head[HEAD_BYTES];
    size_t have = 0;
    char *end = NULL;
    while (!end) {
        ssize_t received = recv(client->socket, head + have, sizeof head - have, 0);
        if (received <= 0)
            return error_set(err, ERROR_UNAVAILABLE, "the server gave no reply");
        have += received;
        end = memmem(head, have, "\r\n\r\n", 4);
    }
    *end = '\0';
    const char *length = strcasestr(head, length_name);
    if (!length)
        return error_set(err, ERROR_INTERNAL, "the reply has no Content-Length");
    client->body_bytes = strtoull(length + strlen(length_name), NULL, 10);
    if (!receive_body(client, end + 4, head + have - (end + 4), err))
        return false;
    long status = strtol(head + strlen("HTTP/1.1 "), NULL, 10);
    return status / 100 == 2 || error_set(err, status == 422 ? ERROR_UNSUPPORTED : ERROR_INTERNAL, "status %ld: %.400s",
                                          status, client->body);
}

bool client_call(struct client *client, const struct message *message, double *time_ms, struct error *err)
{
    double start_ms = clock_now_ms();
    bool ok = client_send(client, message, err) && client_receive(client, err);
    *time_ms = clock_now_ms() - start_ms;
    return ok;
}
