/* What follows a job's last download: the kernels' status, verification, storing, and the figures of its reply. */
#pragma once

#include "engine/inside.h"

/* By the job's holder, who lets go of it. Slow steps move to a worker. */
void completion_begin(struct job *job);
