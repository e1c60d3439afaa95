#include "support/wait.h"

#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "support/arena.h"

struct worker {
    pthread_t thread;
    void (*work)(void *context, int index);
    void *context;
    int index;
};

double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

void sleep_ms(double duration_ms)
{
    usleep((useconds_t)(duration_ms * 1000));
}

void wait_a_moment(double began_ms, const char *awaited)
{
    double waited_ms = now_ms() - began_ms;
    if (waited_ms > PATIENCE_MS)
        fail_with("gave up waiting for %s", awaited);
    sleep_ms(waited_ms < 1000 ? 1 + waited_ms / 10 : 100);
}

static void *run_worker(void *context)
{
    struct worker *worker = context;
    worker->work(worker->context, worker->index);
    arena_release(NULL);
    return NULL;
}

void run_threads(int count, void (*work)(void *context, int index), void *context)
{
    struct worker *workers = arena_allocate((size_t)count * sizeof *workers);
    for (int i = 0; i < count; i++) {
        workers[i] = (struct worker){.work = work, .context = context, .index = i};
        if (pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]) != 0)
            fail_with("cannot start thread %d of %d", i + 1, count);
    }
    for (int i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
}
