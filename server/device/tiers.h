/* Which tier a task belongs to, and the counts of what the tiers hold, which any thread may read. */
#pragma once

#include "device/scheduler.h"

enum tier tier_of(const struct task *task);

/* `sign` is 1 as tasks enter that state and -1 as they leave it. A running task is still part of the backlog. */
void tiers_count_waiting(struct scheduler *scheduler, const struct task *task, int sign);
void tiers_count_running(struct scheduler *scheduler, const struct task *task, int sign);
