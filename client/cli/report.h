/* What the CLI tells people: tables, timings and progress. */
#pragma once

#include "matmul.h"

void report_devices(const char *json);
void report_matrices(const char *json);

/* One line on stderr. */
void report_timings(const struct matmul_reply *reply);

struct progress {
    double began_s, shown_s;
    bool is_visible;
};

/* A matmul_progress whose context is a zeroed struct progress. It shows nothing during the first half second. */
matmul_progress progress_show;
void progress_clear(struct progress *progress);
