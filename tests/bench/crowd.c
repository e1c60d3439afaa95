/* A crowd of callers on loopback. Each has a connection, and sends its next request when it has the last one's reply.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <threads.h>

#include "base/arith.h"
#include "base/clock.h"
#include "bench/client.h"
#include "support/files.h"
#include "support/wait.h"

static const char usage[] =
    "usage: crowd PORT TARGET BODIES_FILE BODY_COUNT CALLERS THREADS SECONDS FOLDER [TOKEN]...\n"
    "Posts the file's bodies, which are of one size, in turn. Prints the seconds taken. In FOLDER, times-T holds "
    "thread\n"
    "T's latencies as f32 milliseconds, and reply-N is the last reply that a caller got, which answers body N.\n"
    "Each body goes with one of the tokens, in turn.\n";

enum { MAX_CALLERS = 1024 };

struct caller {
    struct client *client;
    int body;
    double sent_ms;
};

struct crowd {
    const char *target, *folder;
    struct bytes bodies;
    char **tokens;
    int body_count, caller_count, thread_count, token_count;
    double end_ms;
    struct caller callers[MAX_CALLERS];
};

/* One thread, which serves every thread_count-th caller. */
struct share {
    struct crowd *crowd;
    int first_caller;
    FILE *times;
    thrd_t thread;
    struct error failure;
};

/* No two callers ever send the same body at once, if their number divides that of the bodies. */
static bool send_next(struct share *share, struct caller *caller)
{
    const struct crowd *crowd = share->crowd;
    size_t body_bytes = crowd->bodies.size / crowd->body_count;
    caller->body = (caller->body + crowd->caller_count) % crowd->body_count;
    struct message message;
    message_begin(&message, "POST", "%s", crowd->target);
    message_add(&message, crowd->bodies.data + caller->body * body_bytes, body_bytes);
    message.token = crowd->token_count > 0 ? crowd->tokens[caller->body % crowd->token_count] : NULL;
    caller->sent_ms = clock_now_ms();
    return client_send(caller->client, &message, &share->failure);
}

static int run_share(void *context)
{
    struct share *share = context;
    struct crowd *crowd = share->crowd;
    int poller = epoll_create1(EPOLL_CLOEXEC);
    int in_flight = 0;
    for (int i = share->first_caller; i < crowd->caller_count; i += crowd->thread_count, in_flight++) {
        struct caller *caller = &crowd->callers[i];
        epoll_ctl(poller, EPOLL_CTL_ADD, caller->client->socket, &(struct epoll_event){EPOLLIN, {.ptr = caller}});
        if (!send_next(share, caller))
            return 1;
    }
    while (in_flight > 0) {
        struct epoll_event events[64];
        int count = epoll_wait(poller, events, COUNT_OF(events), PATIENCE_MS);
        if (count == 0)
            return !error_set(&share->failure, ERROR_TIMEOUT, "no reply came for %d ms", PATIENCE_MS);
        for (int i = 0; i < count; i++) {
            struct caller *caller = events[i].data.ptr;
            if (!client_receive(caller->client, &share->failure))
                return 1;
            double now_ms = clock_now_ms();
            (void)fwrite(&(float){(float)(now_ms - caller->sent_ms)}, sizeof(float), 1, share->times);
            if (now_ms >= crowd->end_ms)
                in_flight--;
            else if (!send_next(share, caller))
                return 1;
        }
    }
    return 0;
}

static bool run_crowd(struct crowd *crowd, double seconds)
{
    static struct share shares[MAX_CALLERS];
    double start_ms = clock_now_ms();
    crowd->end_ms = start_ms + 1e3 * seconds;
    for (int i = 0; i < crowd->thread_count; i++) {
        shares[i] = (struct share){crowd, i, .times = fopen(text("%s/times-%d", crowd->folder, i), "we")};
        if (!shares[i].times || thrd_create(&shares[i].thread, run_share, &shares[i]) != thrd_success)
            fail_with("thread %d could not start", i);
    }
    bool ok = true;
    for (int i = 0; i < crowd->thread_count; i++) {
        int status = 1;
        (void)thrd_join(shares[i].thread, &status);
        if (status != 0)
            (void)fprintf(stderr, "crowd: %s\n", shares[i].failure.detail);
        ok = fclose(shares[i].times) == 0 && status == 0 && ok;
    }
    printf("%.6f\n", (clock_now_ms() - start_ms) / 1e3);
    return ok;
}

int main(int argc, char **argv)
{
    static struct crowd crowd;
    if (argc >= 9) {
        crowd.tokens = argv + 9;
        crowd.token_count = argc - 9;
        crowd.body_count = (int)strtol(argv[4], NULL, 10);
        crowd.caller_count = (int)strtol(argv[5], NULL, 10);
        crowd.thread_count = (int)min_i64(crowd.caller_count, (int)strtol(argv[6], NULL, 10));
    }
    if (crowd.body_count < 1 || crowd.thread_count < 1 || crowd.caller_count > MAX_CALLERS) {
        (void)fputs(usage, stderr);
        return 2;
    }
    const struct daemon server = {.port = (int)strtol(argv[1], NULL, 10)};
    crowd.target = argv[2];
    crowd.bodies = file_read(argv[3]);
    crowd.folder = argv[8];
    for (int i = 0; i < crowd.caller_count; i++)
        crowd.callers[i] = (struct caller){client_open(&server), .body = i};
    bool ok = run_crowd(&crowd, strtod(argv[7], NULL));
    for (const struct caller *caller = crowd.callers; ok && caller < crowd.callers + crowd.caller_count; caller++)
        file_write(text("%s/reply-%d", crowd.folder, caller->body),
                   (struct bytes){caller->client->body, caller->client->body_bytes});
    arena_release(NULL);
    return !ok;
}
