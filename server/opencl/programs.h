/* A device's built programs and their kernels. Any thread. */
#pragma once

#include "base/error.h"
#include "launch/plan.h"

struct context;

/* Loads or compiles each of the programs that is not in memory. Slow. One that does not build is `unsupported`,
   and its build log is logged. */
bool programs_build(struct context *context, const struct program_spec *specs, int count, struct error *err);

/* The same, but it skips the programs that another thread is building. */
bool programs_build_unclaimed(struct context *context, const struct program_spec *specs, int count, struct error *err);

/* Stops all compiler processes but one, to give back their memory. */
void programs_end_spare_compilers(struct context *context);

/* Whether every program of the plan is in memory. Quick. */
bool programs_are_built(struct context *context, const struct plan *plan);

struct compiled_kernel {
    void *handle; /* the cl_kernel */
    int64_t max_group_items, local_mem_bytes;
    bool is_fitted; /* to its work-groups, by declaring their size or by a limit on its registers */
    struct compiled_kernel *next;
    char name[];
};

/* Returns the kernel of one of the plan's launches. Fails with device_limit if the launch exceeds the limits of the
   device or of the compiled kernel. */
struct compiled_kernel *programs_kernel(struct context *context, const struct plan *plan, const struct launch *launch,
                                        struct error *err);

void programs_release(struct context *context);
