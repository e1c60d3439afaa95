/* One device in service: its owner thread, which only enqueues and reaps, and others that open, compile and test.
   It knows tasks, and nothing of jobs. Any thread may call these. */
#pragma once

#include "device/settings.h"
#include "device/task.h"
#include "memory/region.h"
#include "opencl/context.h"
#include "plan/cache.h"

struct device_report {
    int id;
    const struct device_caps *caps;
    enum device_state state;
    unsigned dtypes;   /* DTYPE_BITs */
    unsigned families; /* 1 << family, for each that can serve */
    int64_t queued, running, jobs_done, faults, memory_bytes;
    int64_t programs_compiled, programs_loaded, program_hits, resident_hits, resident_misses;
    double flops_done;
};

struct device;

/* Starts opening the device in the background; tasks wait for that. */
struct device *device_create(int id, const struct device_handle *handle, const struct device_settings *settings,
                             struct error *err);

/* For tools and tests: waits until the device is open for direct runs. */
struct device *device_open(const struct device_handle *handle, const char *cache_dir, struct error *err);

/* Once no task or fetch is under way. Stopping ends its threads and frees its buffers; pinned memory stays valid. */
void device_stop(struct device *device);
void device_close(struct device *device);

int device_id(const struct device *device);
const struct device_caps *device_caps(const struct device *device);
const struct target *device_target(const struct device *device);
struct plan_cache *device_plans(struct device *device);
enum device_state device_state(const struct device *device);
const char *device_state_name(enum device_state state); /* "ready" */

/* Failed so that only a new process may get it back: after it had served, or on a second round of attempts. */
bool device_is_beyond_repair(const struct device *device);

/* The most that one task may take on the device. */
int64_t device_memory_bytes(const struct device *device);

/* How long the tasks already here would hold up one of this length. */
double device_wait_s(const struct device *device, double estimate_s);

/* How long the driver has kept one of its threads waiting. */
double device_stuck_s(const struct device *device);

/* Whether it has some copy of a stored blob; and whether it alone has the blob's bytes. */
bool device_has_copy(struct device *device, const struct blob *blob);
bool device_keeps(const struct device *device, const struct blob *blob);

/* Adds the host memory that the task will work in, once its values' blobs are bound. */
bool device_allocate_for(struct device *device, struct task *task, struct allocator *allocator, struct error *err);

/* Whether the solution's kernels are tested. If not, the device builds and tests them in the background. */
bool device_has_or_wants(struct device *device, struct solution *solution);

void device_submit(struct device *device, struct task *task);

/* After a task's is_stopped has been set. */
void device_drop_stopped_tasks(struct device *device);

/* Frees one derived copy that is in the host's memory; false if none can go. */
bool device_shed(struct device *device);

void device_count_done(struct device *device, double flops);
void device_report(const struct device *device, struct device_report *report);

/* The `pin` of a struct pinner whose context is a device. Returns NULL while the device is not open. */
void *device_pin(void *context, void *data, size_t size_bytes);

/* For the context that it has now. */
struct region_pinner device_region_pinner(struct device *device);
