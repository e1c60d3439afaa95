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
    pid_t parent; /* lets the child notice a parent that died before PR_SET_PDEATHSIG */
    sem_t placed, done;
    bool has_begun; /* the child has taken the order, so a crash now is the program's fault */
    char path[128];
    struct program_spec spec; /* its path pointer is not valid in the child */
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

/* Call this before any thread starts, and only in a program whose main() can act as the child. */
void compile_apart_enable(void);

/* How many children may compile for the device at once; perhaps none. */
int compile_apart_most(const struct device_caps *caps);

/* Has a child compile the program, and waits. It fails, as unsupported, only if the driver crashed the child. Look in
   the cache to see whether the program was built. */
bool compile_apart(struct compile_children *children, const struct device_caps *caps, const char *cache_dir,
                   const struct program_spec *spec, struct error *err);

/* Stops the children that no thread is using, except for the first kept_count. */
void compile_apart_stop_idle(struct compile_children *children, int kept_count);
