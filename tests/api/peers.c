#include "api/peers.h"

#include <poll.h>
#include <unistd.h>

void peer_close(int *peer)
{
    if (*peer >= 0)
        close(*peer);
    *peer = -1;
}

static void release_peer(void *peer)
{
    peer_close(peer);
}

int *peer_open(const struct daemon *daemon)
{
    int *peer = arena_allocate(sizeof *peer);
    *peer = socket_open(daemon);
    return arena_adopt(peer, release_peer);
}

struct bytes request_head(const char *method, const char *path, int64_t content_length, const char *extra)
{
    return bytes_of(text("%s %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %lld\r\n%s\r\n", method, path,
                         (long long)content_length, extra));
}

int *peer_sending(const struct daemon *daemon, struct bytes bytes)
{
    int *peer = peer_open(daemon);
    assert_true(socket_send(*peer, bytes));
    return peer;
}

bool peer_is_closed(const int *peer)
{
    return poll(&(struct pollfd){.fd = *peer, .events = POLLRDHUP}, 1, 0) > 0;
}

void expect_header(struct reply reply, const char *name, const char *value)
{
    const char *actual = reply_header(reply, name);
    if (!actual)
        fail_with("%s gave no %s:\n%s", reply.path, name, reply.headers);
    assert_string_equal(actual, value);
}

void expect_exit(const char *const *flags, int status, const char *mention)
{
    struct daemon *daemon = daemon_spawn((struct daemon_options){.flags = flags});
    int actual = daemon_wait_exit(daemon);
    expect_text(daemon_log(daemon), mention);
    assert_int_equal(actual, status);
}
