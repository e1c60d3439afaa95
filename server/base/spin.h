/* The one policy for threads that poll before they sleep. A core that has halted is slow to wake and cold afterwards,
   which can cost more than a short job. A thread that polls calls sched_yield() in each round, since one of a CPU
   device's workers may be pinned to its core. */
#pragma once

#include <math.h>
#include <stdbool.h>

/* Under virtualisation the shortest sleep can take a millisecond, which is a tenth of a wait of this length. */
#define SPIN_DEFAULT_MS 10.0
/* This covers a short job, or the gap before a caller's next request. A CPU device wants its cores back by then. */
#define SPIN_BRIEF_MS 0.3

/* The default of the setting spin_ms. With fewer than four cores, or a CPU quota of fewer, polling would take the time
   that the work itself needs. */
static inline double spin_default_ms(int usable_core_count)
{
    return usable_core_count >= 4 ? SPIN_DEFAULT_MS : 0;
}

/* How long to poll. Only a wait for a GPU gets all of spin_ms, since the host's cores are idle meanwhile. */
static inline double spin_limit_ms(double spin_ms, bool awaits_gpu)
{
    return awaits_gpu ? spin_ms : fmin(spin_ms, SPIN_BRIEF_MS);
}
