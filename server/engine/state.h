/* The engine's settings and state. Other folders read only its members from `settings` to `kept_result_bytes`. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "base/histogram.h"
#include "device/device.h"
#include "memory/regions.h"
#include "store/store.h"

enum { JOB_BUCKET_COUNT = 4096 };

/* The strings must outlive the engine. */
struct engine_settings {
    const char *devices;     /* a comma-separated list of ids, "gpu" and "cpu"; NULL for all */
    const char *cache_dir;   /* NULL for no program cache on disk */
    const char *data_dir;    /* NULL to store matrices in memory only */
    const char *tuning_file; /* a table that overrides the built-in ones; NULL, or absent, for none */
    int64_t max_result_bytes, memory_bytes, store_memory_bytes;
    int64_t job_memory_bytes;    /* the cap on results kept for async jobs */
    int64_t device_memory_bytes; /* the most to use of a device's own memory; zero for nearly all */
    int64_t queue_depth;
    bool has_shared_memory;
    double max_flops; /* zero for what the device is expected to do within the timeout */
    double timeout_ms, job_ttl_s;
    bool warm_up;
    double spin_ms;    /* see base/spin.h */
    double watchdog_s; /* a slice that runs this long ends the process */
};

struct engine {
    struct engine_settings settings;
    struct callers *callers;
    struct pool *workers;
    struct memory *memory;
    struct store *store;
    struct regions *regions; /* NULL without shared memory */
    struct device *devices[DEVICE_MAX_COUNT];
    int device_count;
    struct histogram phases[PHASE_COUNT]; /* over jobs that are done */
    atomic_int_fast64_t queued, running, jobs_done, jobs_failed, jobs_batched, kept_result_bytes;

    int64_t swept_generations[DEVICE_MAX_COUNT]; /* each context's generation when its old pins were last dropped */
    struct errand tending;
    atomic_bool is_tending_regions;
    atomic_bool draining;
    struct job *_Atomic parked; /* async jobs that wait for memory for a new plan */

    struct housekeeper {
        struct pool *thread;
        pthread_mutex_t lock;
        pthread_cond_t changed;
        _Atomic double next_round_ms;
        atomic_bool stopping;
    } housekeeper;

    pthread_mutex_t batch_lock;
    LIST_HEAD(, batch_queue) batch_queues;

    pthread_mutex_t lock; /* guards what follows, and each job's state and watchers */
    pthread_cond_t went_idle;
    LIST_HEAD(, job) unfinished;
    int64_t jobs_in_pipeline; /* a cancelled job stays there until its device or worker lets go of it */
    /* The table of async jobs. All are kept equally long, so they expire in the order in which they finished. */
    TAILQ_HEAD(, job) finished;
    LIST_HEAD(bucket, job) buckets[JOB_BUCKET_COUNT];
};
