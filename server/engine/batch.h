/* A batch is a job that the engine makes to run several callers' jobs, its members, as one. graph/stacking.h says how.
   If anything goes wrong with it, each member runs alone, and so gets its own result or its own error. */
#pragma once

#include "engine/job.h"

/* Once a job has a plan: gives it a stacking, if it would gain from running with others. */
void batch_consider(struct job *job);

/* For two or more jobs from one queue, linked by next_in_batch. NULL when out of memory. */
struct job *batch_create(struct job *members);

/* Whether batch_gather() is quick enough for any thread. */
bool batch_is_quick(const struct job *batch);

/* Gives the batch its graph and its plan. False if its members are better off alone. */
bool batch_gather(struct job *batch);

/* After a run with no failure: gives each member its results, and the batch's plan and timings to report. */
void batch_scatter(const struct job *batch);
