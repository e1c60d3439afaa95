#include "client/impostor.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct impostor {
    int socket;
    pid_t pid;
    const char *url;
};

static void stop(void *context)
{
    struct impostor *impostor = context;
    close(impostor->socket);
    if (impostor->pid > 0 && kill(impostor->pid, SIGKILL) == 0)
        waitpid(impostor->pid, NULL, 0);
}

static struct impostor *take_port(void)
{
    struct impostor *impostor = arena_allocate(sizeof *impostor);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    impostor->socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(impostor->socket, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(impostor->socket, (struct sockaddr *)&address, &size), 0);
    impostor->url = text("http://127.0.0.1:%d", ntohs(address.sin_port));
    return arena_adopt(impostor, stop);
}

const char *impostor_refusing(void)
{
    return take_port()->url;
}

static _Noreturn void serve(int listener, struct bytes reply)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int peer; (peer = accept(listener, NULL, NULL)) >= 0; close(peer)) {
        char request[16384];
        if (read(peer, request, sizeof request) > 0)
            socket_send(peer, reply);
        shutdown(peer, SHUT_WR);
        /* Closing with bytes unread would reset the connection, and the reply could be lost. */
        while (read(peer, request, sizeof request) > 0)
            ;
    }
    _exit(1);
}

static _Noreturn void lose_replies(int listener, const char *count_path)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int count = open(count_path, O_WRONLY | O_APPEND | O_CREAT, 0600);
    for (int peer; (peer = accept(listener, NULL, NULL)) >= 0; close(peer)) {
        char request[16384];
        ssize_t size_bytes;
        while ((size_bytes = read(peer, request, sizeof request)) > 0 && memcmp(request, "GET", 3) == 0)
            socket_send(peer,
                        bytes_of("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}"));
        if (size_bytes > 0 && write(count, ".", 1) != 1)
            break;
        shutdown(peer, SHUT_WR);
        while (read(peer, request, sizeof request) > 0)
            ;
    }
    _exit(1);
}

const char *impostor_losing_replies(const char *count_path)
{
    struct impostor *impostor = take_port();
    assert_int_equal(listen(impostor->socket, 8), 0);
    impostor->pid = fork();
    if (impostor->pid == 0)
        lose_replies(impostor->socket, count_path);
    return impostor->url;
}

const char *impostor_start(struct bytes reply)
{
    struct impostor *impostor = take_port();
    assert_int_equal(listen(impostor->socket, 8), 0);
    impostor->pid = fork();
    if (impostor->pid == 0)
        serve(impostor->socket, reply);
    return impostor->url;
}
