/* Lets a job in: limits first, then a device and a plan, and only then all the memory that it will ever need. */
#pragma once

#include "engine/job.h"

bool admission_admit(struct job *job, struct error *err);

/* Whether engine_submit() is quick enough for a network thread. It is not when it must convert or plan much. */
bool engine_submit_is_quick(const struct request *request);
