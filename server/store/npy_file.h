/* One .npy file on disk: reading it, writing it, and adding rows to it in place. */
#pragma once

#include <sys/stat.h>

#include "array/npy.h"
#include "base/patch.h"

struct npy_file {
    int fd;
    struct npy_header header;
    size_t header_bytes;
    int64_t present_bytes; /* after the header: the data, and any leftovers of an interrupted append */
    int64_t link_count;
};

/* Gives a new, private file the owner, group and mode of the old. */
void file_copy_access(int fd, const struct stat *old);

/* Opens a regular file that is as long as its header says. `name` is for errors. On success, the caller closes fd. */
bool npy_file_open(struct npy_file *file, int dir_fd, const char *path, int flags, const char *name, struct error *err);

/* Reads the data in host byte order. The caller releases *view, even after a failure. */
bool npy_file_read(const struct npy_file *file, struct allocator *allocator, struct view *view, struct error *err);

/* The functions from here on take row-major views, and set errno when they fail. */
bool file_write_at(int fd, const void *bytes, size_t size_bytes, size_t offset_bytes);

/* Writes the view, as the patch would leave it if there is one. */
bool npy_file_write(int fd, const struct view *view, const struct patch *patch);

/* These move bytes that lie end to end from and to their places in the file's data. */
bool npy_file_read_places(const struct npy_file *file, const struct interval *places, int64_t count, char *bytes);
bool npy_file_write_places(const struct npy_file *file, const struct interval *places, int64_t count,
                           const char *bytes);

/* Whether the file is laid out as the view's first row_count rows are. */
bool npy_file_holds(const struct npy_file *file, const struct view *view, int64_t row_count);

/* Whether its header has room for the view's shape. */
bool npy_file_can_extend(const struct npy_file *file, const struct view *view);

/* At every moment, and after a crash, the file holds either the old rows or all of them. The caller flushes it. */
bool npy_file_extend(const struct npy_file *file, const struct view *view);
