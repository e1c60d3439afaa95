/* NVIDIA's OpenCL compiler targets sm_90, which lacks wgmma and tensormap.replace. Kernels therefore put such
   instructions in marked PTX comments, and this step uncomments them and retargets the PTX to sm_90a. */
#pragma once

#include "base/error.h"
#include "opencl/binary_cache.h"

/* Rewrites the PTX. `unsupported` if the driver's binary is not PTX for sm_90. */
bool sm90a_retarget(struct binary *ptx, struct error *err);
