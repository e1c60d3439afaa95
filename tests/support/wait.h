/* Waiting for something that must happen, without depending on how fast the machine is. */
#pragma once

#include <stdbool.h>

/* Long enough for a compile under a sanitizer on a busy machine. */
enum { PATIENCE_MS = 180000 };

#define WAIT_UNTIL(condition)                                                                                          \
    for (double wait_began_ms = now_ms(); !(condition);)                                                               \
    wait_a_moment(wait_began_ms, #condition)

double now_ms(void);
void sleep_ms(double duration_ms);

/* Fails once PATIENCE_MS have passed since began_ms. */
void wait_a_moment(double began_ms, const char *awaited);

/* Runs work(context, 0 .. count - 1) on a thread each, and joins them. A failure there ends the program. */
void run_threads(int count, void (*work)(void *context, int index), void *context);
