/* A progress bar on stderr. It draws nothing unless that is a terminal. */
#pragma once

#include <stdbool.h>

struct progress {
    bool is_shown;
    const char *stage;
    double began_ms;
};

struct progress progress_begin(const char *stage);

/* `item` is what is being worked on now. */
void progress_show(const struct progress *progress, int done, int total, const char *item);

/* Erases the bar, before a log line or at the end. */
void progress_clear(const struct progress *progress);
