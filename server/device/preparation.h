/* Builds a solution's programs, tests its kernels, and withdraws those that fail. */
#pragma once

#include "device/inside.h"

enum verdict {
    VERDICT_READY,
    VERDICT_WITHDRAWN, /* plan again */
    VERDICT_FAULT,     /* the context needs rebuilding, or is being rebuilt; then try again */
    VERDICT_REFUSED    /* the task fails with the error */
};

/* One builder's part of a solution. Its index counts the solution's kernel uses, and then its programs. */
struct piece {
    struct solution *solution; /* one reference. If NULL, the builder stops the spare compiler processes */
    int index;
    struct device *device;
    bool was_refused;
    atomic_bool is_out; /* a builder is working on it, and owns the fields above */
    struct errand errand;
};

/* Prepares a whole solution on the calling thread, which must have called builders_enter(). */
enum verdict preparation_of_all(struct device *device, const struct solution *solution, struct error *err);

/* With these the owner hands work to the builders. A task then comes back to the owner, or ends. */
void preparation_submit_task(struct device *device, struct task *task);
void preparation_submit_piece(struct device *device, struct piece *piece);
