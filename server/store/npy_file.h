/* One .npy file on disk: reading it, writing it, and adding rows to it in place. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "array/npy.h"
#include "base/files.h"
#include "base/patch.h"

struct file_name {
    char text[NAME_MAX + 1];
};

struct npy_file {
    int fd;
    struct npy_header header;
    size_t header_bytes;
    int64_t present_bytes; /* after the header: the data, and any leftovers of an interrupted append */
    int64_t link_count;
};

/* Gives a new, private file the owner, group and mode of the old. */
void file_copy_access(int fd, const struct stat *old);

/* Reads the header of a regular file, which must be as long as that says. `fd` is what openat() has just returned, and
   stays the caller's. `name` is for errors. */
bool npy_file_inspect(struct npy_file *file, int fd, const char *name, struct error *err);

/* Reads the data in host byte order. The caller releases *view, even after a failure. */
bool npy_file_read(const struct npy_file *file, struct allocator *allocator, struct view *view, struct error *err);

/* The functions from here on take row-major views, and set errno when they fail. */

/* Writes the view, as the patch would leave it if there is one. */
bool npy_file_write(int fd, const struct view *view, const struct patch *patch);

/* These move bytes that lie end to end from and to their places in the file's data. */
bool npy_file_read_places(const struct npy_file *file, const struct interval *places, int64_t count, char *bytes);
bool npy_file_write_places(const struct npy_file *file, const struct interval *places, int64_t count,
                           const char *bytes);

/* Whether the file is laid out as the view is. */
bool npy_file_holds(const struct npy_file *file, const struct view *view);

/* Whether its header has room for the view's shape. */
bool npy_file_can_extend(const struct npy_file *file, const struct view *view);

/* At every moment, and after a crash, the file holds either the old rows or all of them. The caller flushes it. */
bool npy_file_extend(const struct npy_file *file, const struct view *view);
