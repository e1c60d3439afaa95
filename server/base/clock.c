#include "base/clock.h"

#include <math.h>
#include <time.h>

double clock_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

void clock_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline_ms)
{
    struct timespec deadline = {(time_t)(deadline_ms / 1e3), (long)(fmod(deadline_ms, 1e3) * 1e6)};
    pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline);
}
