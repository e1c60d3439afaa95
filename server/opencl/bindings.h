/* Gives each buffer of a plan its memory on the device, reusing resident copies of stored matrices. */
#pragma once

#include "opencl/buffers.h"

/* A plan and its host memory, by buffer id. Unread operands have no blob. */
struct workload {
    const struct plan *plan;
    struct blob *blobs[PLAN_MAX_BUFFERS];
};

/* Adds the blobs that follow from the plan alone: the status and, where the device shares host memory, scratch. */
bool workload_allocate(struct workload *workload, const struct device_caps *caps, struct allocator *allocator,
                       struct error *err);
void workload_release(struct workload *workload);

/* The size of one buffer, zero if it is not needed; and of all. */
int64_t workload_buffer_bytes(const struct workload *workload, int id);
int64_t workload_device_bytes(const struct workload *workload);

/* After the run: an enum plan_status, or an OpenCL error. */
int workload_status(const struct workload *workload);

struct bindings {
    struct buffer *buffers[PLAN_MAX_BUFFERS];
    bool is_filled[PLAN_MAX_BUFFERS]; /* it is a resident copy, so needs no upload or pack launch */
};

/* What the workload would add to the buffers in use. */
int64_t bindings_need_bytes(struct buffers *buffers, const struct workload *workload);

/* Release the bindings after a failure too. */
bool bindings_acquire(struct bindings *bindings, struct device *device, struct buffers *buffers,
                      const struct workload *workload, struct error *err);

/* Whether the launch would only pack what is already resident. */
bool bindings_can_skip(const struct bindings *bindings, const struct launch *launch);

/* Once the uploads have ended: offers the plain copies of stored operands to other jobs. */
void bindings_keep_uploads(struct bindings *bindings, struct device *device, struct buffers *buffers,
                           const struct workload *workload);

/* After a successful run: keeps the copies of stored operands, plain and packed, on the device. */
void bindings_keep_copies(struct bindings *bindings, struct device *device, struct buffers *buffers,
                          const struct workload *workload);

void bindings_release(struct bindings *bindings, struct buffers *buffers);
