/* A child process compiles into cache_dir, and the daemon only loads the result. A driver's compiler may crash, or end
   its process when the disk is full; and PoCL starts no kernel while any thread of its process generates code. A
   child stays, since a process's first compilation is slow. Each thread that compiles at once has one. */
#pragma once

#include <semaphore.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "base/error.h"
#include "launch/caps.h"
#include "launch/plan.h"

/* The daemon's first argument when it is that child. */
#define COMPILE_APART_FLAG "--compile-for-parent"

/* The folder is "" for none. */
enum compile_apart_argument { APART_CACHE_DIR = 2, APART_PLATFORM, APART_DEVICE, APART_ARGUMENT_COUNT };

/* Shared memory, which is the child's standard input. */
struct compile_order {
    pid_t parent; /* which may have died before the child asked to die with it */
    sem_t placed, done;
    bool has_begun; /* the child has taken the order, so what ends it now is the program */
    char path[128];
    struct program_spec spec; /* but for its path */
};

enum { COMPILE_CHILDREN_MAX = 16 };

/* Zeroed, there are none yet. A child dies with the thread that started it. */
struct compile_children {
    struct compile_child {
        atomic_bool is_taken;
        pid_t pid;
        struct compile_order *order;
    } at[COMPILE_CHILDREN_MAX];
};

/* Before any thread starts, in a process whose main() can be the child. */
void compile_apart_enable(void);

bool compile_apart_serves(const struct device_caps *caps);

/* Waits for a child. Fails, as unsupported, only if the driver ended it; whether it built the program shows in the
   cache. */
bool compile_apart(struct compile_children *children, const struct device_caps *caps, const char *cache_dir,
                   const struct program_spec *spec, struct error *err);

/* Ends those that no thread is using, but for the first few. */
void compile_apart_stop_idle(struct compile_children *children, int kept_count);
