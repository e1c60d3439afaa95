/* Builds a solution's programs, tests its kernels, and withdraws those that fail. */
#pragma once

#include "device/inside.h"

enum verdict {
    VERDICT_READY,
    VERDICT_WITHDRAWN, /* plan again */
    VERDICT_FAULT,     /* the context needs rebuilding, or is being rebuilt; then try again */
    VERDICT_REFUSED    /* the task fails with the error */
};

/* One builder's share of a solution: one of its uses or, counting on from those, one of its programs. */
struct piece {
    struct solution *solution; /* one reference. With none, the builder ends the compiling processes that are spare */
    int index;
    struct device *device;
    bool was_refused;
    atomic_bool is_out; /* a builder has it, and the fields above */
    struct errand errand;
};

/* On the calling thread, which has entered among the builders. */
enum verdict preparation_of_all(struct device *device, const struct solution *solution, struct error *err);

/* The owner hands these to the builders. A task then comes back to it, or ends. */
void preparation_submit_task(struct device *device, struct task *task);
void preparation_submit_piece(struct device *device, struct piece *piece);
