/* Keeps the host's cores from halting between a CPU device's jobs. The runtime's workers sleep after every launch, and
   to wake sixteen on halted cores takes longer than a short product. */
#pragma once

#include "base/error.h"

struct awake;

/* A thread for each of the first `core_count` cores, which runs only when nothing else wants that core. */
struct awake *awake_create(int core_count, struct error *err);
void awake_destroy(struct awake *awake);

/* One thread, when it has enqueued work with this estimate, and when that has ended. Cores stay awake only through a
   run of short jobs, so one that comes alone costs nothing. */
void awake_note_work(struct awake *awake, double estimate_s);
void awake_note_end(struct awake *awake);

int awake_core_count(const struct awake *awake); /* that are being kept awake now */
