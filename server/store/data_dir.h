/* The folder in which lasting matrices are kept, each as NAME.npy: the operator's at the top, and other callers' in
   callers/CALLER/. Any thread may use it, but only one at a time for each name. */
#pragma once

#include <fcntl.h>
#include <pthread.h>

#include "base/caller.h"
#include "base/patch.h"
#include "request/request.h"
#include "store/foreign.h"

#define SUFFIX ".npy"
#define CALLERS_FOLDER "callers"
#define PARTIAL_PREFIX ".matmuld-partial."

/* A caller's subfolder is opened anew for each change, so that callers hold no descriptors. */
struct data_dir {
    int fd; /* -1 if there is no data_dir */
    atomic_bool is_read_only;
    /* On a case-insensitive file system, two names may map to one file. So hidden files are numbered and not named, and
       the lock is held from checking a name until the file has taken it. */
    atomic_uint_least64_t write_count;
    pthread_mutex_t naming_lock;
};

static inline int open_folder(int parent_fd, const char *name)
{
    return openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Creates the folder if its parent exists. A writable one is locked; a read-only one may be shared. The caller closes
   dir->fd, even after a failure. */
bool data_dir_open(struct data_dir *dir, const char *path, struct error *err);

struct data_dir_change {
    const char *name;
    const struct view *view;  /* NULL removes the file */
    struct file_stamp *stamp; /* updated to describe the new file */
    bool displaces;           /* a foreign file is moved aside; otherwise it is a conflict */
    /* For an append or an overwrite, which is made in place where it can be: the matrix that the file holds. */
    const struct view *edited;
    const struct patch *patch; /* to the view, for an overwrite; otherwise NULL */
};

/* Makes all of the changes or none, even across a crash. *is_changed says which. On success they are durable. An edit
   must come alone. */
bool data_dir_change(struct data_dir *top, struct caller *owner, const struct data_dir_change *changes, int count,
                     bool *is_changed, struct error *err);
