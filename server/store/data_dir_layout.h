/* What loading data_dir and changing it have in common. */
#pragma once

#include <fcntl.h>
#include <pthread.h>

#include "store/data_dir.h"
#include "store/journal.h"
#include "store/staging.h"

#define SUFFIX ".npy"
#define CALLERS_FOLDER "callers"
#define PARTIAL_PREFIX ".matmuld-partial."

/* A caller's subfolder gets one of these on the stack for a single call, so that callers hold no descriptors. */
struct data_dir {
    int fd;
    struct data_dir *top;
    struct caller *owner; /* while it is loaded */
    /* The remaining fields are used only in the top folder. */
    atomic_bool is_read_only;
    /* On a case-insensitive file system, two names may map to one file. So hidden files are numbered and not named, and
       the lock is held from checking a name until the file has taken it. */
    atomic_uint_least64_t write_count;
    pthread_mutex_t naming_lock;
};

struct file_name {
    char text[MATRIX_NAME_MAX + sizeof SUFFIX];
};

static inline int open_folder(int parent_fd, const char *name)
{
    return openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* A file that is left torn gets a stamp that no file has, so that nothing is written to it before the next start. */
static inline struct file_stamp torn_stamp(struct file_stamp stamp)
{
    stamp.modified_ns = -1;
    return stamp;
}
