/* Times several peers on one product, in turns, so that whatever drifts during the run weighs on all alike. */
#pragma once

#include "bench/peer.h"

struct entrant {
    struct peer *peer; /* NULL for one that is absent */
    double budget_ms;  /* it takes no more turns once it has used this much time; zero for no limit */

    /* Set by the contest. NaN where there is none. */
    double time_ms, relative_error;
    struct error failure;
};

void contest_run(struct entrant *entrants, int count, struct sample *sample, int rounds);
