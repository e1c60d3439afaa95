/* Fails the Nth allocation or OpenCL call, for every N, in each kind of request and in the daemon's start. */
#pragma once

#include "faults/rig.h"

/* A GPU, real or posing, takes the paths that pin, upload and download. */
void sweep_requests(enum call_kind kind, bool poses_as_gpu);
void sweep_start(enum call_kind kind);
