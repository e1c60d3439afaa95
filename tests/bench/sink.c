/* The wire's floor: a bare libmicrohttpd server that drops each body and answers with ?reply_bytes= of filler. */
#include <arpa/inet.h>
#include <microhttpd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FILLER_BYTES = 128 << 20, LARGE_BUFFER_BYTES = 256 << 10, SMALL_BUFFER_BYTES = 32 << 10 };

static enum MHD_Result answer(void *filler, struct MHD_Connection *connection, const char *url, const char *method,
                              const char *version, const char *upload, size_t *upload_bytes, void **state)
{
    (void)url, (void)method, (void)version, (void)upload;
    if (!*state || *upload_bytes > 0) {
        *state = filler;
        *upload_bytes = 0;
        return MHD_YES;
    }
    const char *wanted = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "reply_bytes");
    size_t size_bytes = wanted ? strtoull(wanted, NULL, 10) : 0;
    struct MHD_Response *response =
        size_bytes <= FILLER_BYTES ? MHD_create_response_from_buffer(size_bytes, filler, MHD_RESPMEM_PERSISTENT) : NULL;
    if (!response)
        return MHD_NO;
    enum MHD_Result queued = MHD_queue_response(connection, MHD_HTTP_OK, response);
    MHD_destroy_response(response);
    return queued;
}

/* A large connection buffer suits large bodies, but it is cleared for each request: the argument "small" shrinks it. */
int main(int argc, char **argv)
{
    size_t buffer_bytes = argc > 1 && strcmp(argv[1], "small") == 0 ? SMALL_BUFFER_BYTES : LARGE_BUFFER_BYTES;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    /* Written to, or else every page would be the kernel's one page of zeros, which is always in the cache. */
    static char filler[FILLER_BYTES];
    memset(filler, 'x', sizeof filler);
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct MHD_Daemon *server =
        MHD_start_daemon(MHD_USE_EPOLL_INTERNAL_THREAD, 0, NULL, NULL, answer, filler, MHD_OPTION_SOCK_ADDR, &loopback,
                         MHD_OPTION_CONNECTION_MEMORY_LIMIT, buffer_bytes, MHD_OPTION_END);
    if (!server) {
        (void)fputs("sink: cannot listen\n", stderr);
        return 1;
    }
    (void)fprintf(stderr, "listening on http://127.0.0.1:%d\n",
                  MHD_get_daemon_info(server, MHD_DAEMON_INFO_BIND_PORT)->port);
    int number;
    sigwait(&signals, &number);
    MHD_stop_daemon(server);
    return 0;
}
