#include "base/files.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void close_if_open(const int *fd)
{
    int error_number = errno;
    if (*fd >= 0)
        close(*fd);
    errno = error_number;
}

bool file_write_at(int fd, const void *bytes, size_t size_bytes, size_t offset_bytes)
{
    for (size_t done = 0; done < size_bytes;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(pwrite(fd, (const char *)bytes + done, size_bytes - done, (off_t)(offset_bytes + done)));
        if (count < 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

bool folders_create(const char *path)
{
    char prefix[PATH_MAX];
    if (snprintf(prefix, sizeof prefix, "%s/", path) >= (int)sizeof prefix) {
        errno = ENAMETOOLONG;
        return false;
    }
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(prefix, 0755) != 0 && errno != EEXIST)
            return false;
        *slash = '/';
    }
    return true;
}
