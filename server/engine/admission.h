/* Admits a job. It checks the limits, chooses a device and a plan, and only then takes all the memory for the job. */
#pragma once

#include "engine/job.h"

bool admission_admit(struct job *job, struct error *err);

/* Whether engine_submit() is quick enough for a network thread. It is not when it must convert or plan much. */
bool engine_submit_is_quick(const struct request *request);
