/* Monotonic time, in milliseconds from an arbitrary start. */
#pragma once

#include <pthread.h>

double clock_now_ms(void);

/* Waits until signalled or until deadline_ms on this clock. */
void clock_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline_ms);
