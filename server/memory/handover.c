#include "memory/handover.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"

enum { ACCEPT_PAUSE_MS = 50 };

bool secret_make(struct secret *secret, struct error *err)
{
    /* Each job's id is one. getrandom() never returns less than was asked for up to 256 bytes, enough for sixteen. */
    static _Thread_local unsigned char supply[256];
    static _Thread_local size_t left_bytes;
    if (left_bytes == 0 && getrandom(supply, sizeof supply, 0) != sizeof supply)
        return error_set(err, ERROR_INTERNAL, "cannot get random bytes: %s", strerror(errno));
    left_bytes = (left_bytes ? left_bytes : sizeof supply) - SECRET_LENGTH / 2;
    for (size_t i = 0; i < SECRET_LENGTH; i++)
        secret->text[i] = "0123456789abcdef"[supply[left_bytes + i / 2] >> (i % 2 * 4) & 15];
    secret->text[SECRET_LENGTH] = '\0';
    return true;
}

bool secret_equals(const struct secret *one, const struct secret *other)
{
    int difference = 0;
    for (int i = 0; i < SECRET_LENGTH; i++)
        difference |= one->text[i] ^ other->text[i];
    return difference == 0;
}

/* An abstract socket needs no folder, leaves no file, and is visible only in the daemon's network namespace. */
bool handover_open(struct handover *handover, struct error *err)
{
    *handover = (struct handover){.listener = -1};
    struct secret name;
    if (!secret_make(&name, err))
        return false;
    size_t length = (size_t)snprintf(handover->address, sizeof handover->address, "@matmuld-%s", name.text);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path + 1, handover->address + 1, length - 1);
    handover->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return (handover->listener >= 0 &&
            bind(handover->listener, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + length) ==
                0 &&
            listen(handover->listener, SOMAXCONN) == 0) ||
           error_set(err, ERROR_INTERNAL, "cannot open the socket for regions: %s; shared_memory=false does without it",
                     strerror(errno));
}

void handover_close(struct handover *handover)
{
    for (int i = 0; i < handover->visitor_count; i++)
        close(handover->visitors[i].connection);
    close_if_open(&handover->listener);
}

int handover_list_events(const struct handover *handover, struct pollfd *events, double *wake_ms)
{
    bool is_paused = clock_now_ms() < handover->paused_until_ms;
    events[0] = (struct pollfd){is_paused || handover->visitor_count == HANDOVER_MAX_VISITORS ? -1 : handover->listener,
                                POLLIN, 0};
    if (is_paused)
        *wake_ms = fmin(*wake_ms, handover->paused_until_ms);
    for (int i = 0; i < handover->visitor_count; i++) {
        events[i + 1] = (struct pollfd){handover->visitors[i].connection, POLLIN, 0};
        *wake_ms = fmin(*wake_ms, handover->visitors[i].deadline_ms);
    }
    return handover->visitor_count + 1;
}

/* Returns false once no more of the ticket can arrive. */
static bool read_ticket(struct visitor *visitor)
{
    ssize_t length = recv(visitor->connection, visitor->ticket.text + visitor->ticket_length,
                          SECRET_LENGTH - visitor->ticket_length, 0);
    if (length > 0)
        visitor->ticket_length += (size_t)length;
    return length > 0 ? visitor->ticket_length < SECRET_LENGTH && !strchr(visitor->ticket.text, '\n')
                      : length < 0 && errno == EAGAIN;
}

static void accept_visitor(struct handover *handover)
{
    int connection = accept4(handover->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection < 0) {
        handover->paused_until_ms = clock_now_ms() + ACCEPT_PAUSE_MS;
        return;
    }
    handover->visitors[handover->visitor_count++] =
        (struct visitor){.connection = connection, .deadline_ms = clock_now_ms() + TICKET_LIFE_MS};
    /* Silent connections must not lock others out, so in a full table the oldest one times out almost at once. */
    if (handover->visitor_count == HANDOVER_MAX_VISITORS)
        handover->visitors[0].deadline_ms -= TICKET_LIFE_MS - ACCEPT_PAUSE_MS;
}

void handover_serve(struct handover *handover, const struct pollfd *events, ticket_redeemer *redeem, void *context)
{
    int staying = 0;
    for (int i = 0; i < handover->visitor_count; i++) {
        struct visitor visitor = handover->visitors[i];
        if ((!events[i + 1].revents || read_ticket(&visitor)) && clock_now_ms() < visitor.deadline_ms)
            handover->visitors[staying++] = visitor;
        else if (visitor.ticket_length < SECRET_LENGTH || !redeem(context, &visitor.ticket, visitor.connection))
            close(visitor.connection);
    }
    handover->visitor_count = staying;
    if (events[0].revents)
        accept_visitor(handover);
}

bool handover_send_descriptor(int connection, int descriptor)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){(char[]){'\n'}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = (struct cmsghdr *)control;
    header->cmsg_len = CMSG_LEN(sizeof descriptor);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    return sendmsg(connection, &message, MSG_NOSIGNAL) == 1;
}
