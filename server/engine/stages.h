/* Moves a job through its stages: admit, prepare, run, check, store, reply. */
#pragma once

#include "engine/job.h"

/* By the job's holder, until it hands the job to a device, a worker or the housekeeper, or the job ends. It leaves
   whatever waits or grows with the data to a worker, apart from admission. A job that is refused has only `failure`. */
void stages_advance(struct job *job);
