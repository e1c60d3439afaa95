/* One .npy file on disk: reading it, writing it, and adding rows to it in place. */
#pragma once

#include "array/npy.h"

struct npy_file {
    int fd;
    struct npy_header header;
    size_t header_bytes;
    int64_t present_bytes; /* after the header: the data, and any leftovers of an interrupted append */
    int64_t link_count;
};

/* Opens a regular file that is as long as its header says. `name` is for errors. On success, the caller closes fd. */
bool npy_file_open(struct npy_file *file, int dir_fd, const char *path, int flags, const char *name, struct error *err);

/* Reads the data in host byte order. The caller releases *view, even after a failure. */
bool npy_file_read(const struct npy_file *file, struct allocator *allocator, struct view *view, struct error *err);

/* The functions from here on take row-major views, and set errno when they fail. */
bool npy_file_write(int fd, const struct view *view);

/* Whether the file has the layout of the view's first old_rows, and room in its header for the view's shape. */
bool npy_file_can_extend(const struct npy_file *file, const struct view *view, int64_t old_rows);

/* At every moment, and after a crash, the file holds either the old rows or all of them. The caller flushes it. */
bool npy_file_extend(const struct npy_file *file, const struct view *view);
