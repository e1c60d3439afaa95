#include "device/awake.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

/* Shorter work takes one core, and longer work hides the waking. */
#define LEAST_WORK_S 25e-6
#define MOST_WORK_S 20e-3
/* A caller that sends job after job is back within this long. */
#define GAP_MS 2.0

struct awake {
    _Atomic double until_ms;
    atomic_bool is_stopping;
    atomic_int next_core, spinning, sleeping;
    /* No mutex: a thread of idle priority that held one could keep the owner waiting. */
    sem_t alarm;
    int thread_count;
    pthread_t threads[];
};

static bool take_idle_time_of(int core)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    return sched_setaffinity(0, sizeof cores, &cores) == 0 &&
           sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) == 0;
}

/* To any thread that wants this core, and to the other thread of the same physical core. */
static void give_way(void)
{
    sched_yield();
#ifdef __x86_64__
    for (int i = 0; i < 40; i++)
        __builtin_ia32_pause();
#endif
}

static void *occupy_core(void *argument)
{
    struct awake *awake = argument;
    if (!take_idle_time_of(awake->next_core++))
        return NULL;
    while (!awake->is_stopping) {
        awake->sleeping++;
        sem_wait(&awake->alarm);
        awake->spinning++;
        while (clock_now_ms() < awake->until_ms)
            give_way();
        awake->spinning--;
    }
    return NULL;
}

struct awake *awake_create(int core_count, struct error *err)
{
    struct awake *awake = calloc(1, sizeof *awake + (size_t)core_count * sizeof(pthread_t));
    if (!awake) {
        (void)error_out_of_memory(err);
        return NULL;
    }
    sem_init(&awake->alarm, 0, 0);
    for (; awake->thread_count < core_count; awake->thread_count++) {
        pthread_t *thread = &awake->threads[awake->thread_count];
        int status = pthread_create(thread, NULL, occupy_core, awake);
        if (status != 0) {
            error_format(err, ERROR_INTERNAL, "cannot start a thread to keep a core awake: %s", strerror(status));
            awake_destroy(awake);
            return NULL;
        }
        pthread_setname_np(*thread, "awake");
    }
    return awake;
}

void awake_destroy(struct awake *awake)
{
    if (!awake)
        return;
    awake->is_stopping = true;
    for (int i = 0; i < awake->thread_count; i++)
        sem_post(&awake->alarm);
    for (int i = 0; i < awake->thread_count; i++)
        pthread_join(awake->threads[i], NULL);
    sem_destroy(&awake->alarm);
    free(awake);
}

void awake_note_work(struct awake *awake, double estimate_s)
{
    if (estimate_s < LEAST_WORK_S || estimate_s > MOST_WORK_S)
        return;
    double now_ms = clock_now_ms();
    bool follows_work = now_ms < awake->until_ms;
    awake->until_ms = now_ms + 1e3 * MOST_WORK_S;
    for (int sleeping = follows_work ? atomic_exchange(&awake->sleeping, 0) : 0; sleeping > 0; sleeping--)
        sem_post(&awake->alarm);
}

void awake_note_end(struct awake *awake)
{
    awake->until_ms = fmin(awake->until_ms, clock_now_ms() + GAP_MS);
}

int awake_core_count(const struct awake *awake)
{
    return awake->spinning;
}
