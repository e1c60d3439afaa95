/* For a mutex that several threads take for every request, each for well under a microsecond. A thread that finds it
   taken retries a few times before it sleeps, since sleeping and being woken take far longer than that. */
#pragma once

#include <pthread.h>

#define BUSY_MUTEX_INITIALIZER PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP
