#include "opencl/pocl.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/files.h"
#include "base/resources.h"

enum { WALK_DESCRIPTORS = 8 };

bool pocl_drives(const struct device_caps *caps)
{
    return strcmp(caps->platform, "Portable Computing Language") == 0;
}

void pocl_configure(void)
{
    /* PoCL's handler would hide the daemon's own faults. */
    setenv("POCL_SIGFPE_HANDLER", "0", 0);
    /* Otherwise it compiles again for each work-group size, in the middle of a job. */
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);

    if (getenv("POCL_MAX_PTHREAD_COUNT"))
        return;
    /* PoCL starts a worker for each core of the machine, whatever a container allows. Unpinned, Linux often puts them
       all on one core while the network threads are busy. But PoCL pins worker i to CPU i, which is right only if this
       process may use every core. */
    char count[16];
    int core_count = usable_core_count();
    snprintf(count, sizeof count, "%d", core_count);
    if (core_count < sysconf(_SC_NPROCESSORS_ONLN))
        setenv("POCL_MAX_PTHREAD_COUNT", count, 0);
    else
        setenv("POCL_AFFINITY", "1", 0);
}

/* Whether another process has locked the folder. If not, this process locks it until it exits. */
static bool is_taken(const char *folder)
{
    char path[PATH_MAX + sizeof ".lock"];
    snprintf(path, sizeof path, "%s.lock", folder);
    int lock = folders_create(folder) ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) == 0)
        return false;
    bool is_locked = errno == EWOULDBLOCK;
    close(lock);
    return is_locked;
}

static int remove_content(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind;
    if (place->level > 0)
        (void)remove(path);
    return 0;
}

/* PoCL maps whatever is in its cache folder, and crashes on a truncated file. So each process starts with an empty one,
   which PoCL fills from our checksummed programs. It is in cache_dir, as a container may have no other place. */
void pocl_take_folder(const char *cache_dir)
{
    if (!cache_dir || getenv("POCL_CACHE_DIR"))
        return;
    char folder[PATH_MAX];
    int number = 0;
    do
        snprintf(folder, sizeof folder, "%s/pocl/%d", cache_dir, number++);
    while (is_taken(folder));
    nftw(folder, remove_content, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS);
    setenv("POCL_CACHE_DIR", folder, 1);
}

/* This really allocates the space for a moment, since a count of free blocks ignores quotas and inodes. */
bool pocl_check_room(const struct device_caps *caps, int64_t size_bytes, struct error *err)
{
    const char *folder = getenv("POCL_CACHE_DIR");
    if (!folder || !pocl_drives(caps))
        return true;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/room-XXXXXX", folder);
    SCOPED_FD file = mkostemp(path, O_CLOEXEC);
    int failure = file >= 0 && unlink(path) == 0 ? posix_fallocate(file, 0, size_bytes) : errno;
    return (failure != ENOSPC && failure != EDQUOT && failure != EFBIG) ||
           error_set(err, ERROR_STORE_FULL, "a new kernel needs %lld bytes in %s: %s; make room for cache_dir",
                     (long long)size_bytes, folder, strerror(failure));
}
