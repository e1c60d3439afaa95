/* Moves a job through its stages: admit, prepare, run, check, store, reply. */
#pragma once

#include "engine/job.h"

/* The job's holder calls this. It returns once the job has ended or gone to a device, a worker or the housekeeper.
   After admission, work that waits or grows with the data goes to a worker. A refused job has only `failure` set. */
void stages_advance(struct job *job);
