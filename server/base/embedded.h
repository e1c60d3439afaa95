/* Files compiled into the daemon: kernels, tuning tables and web assets. */
#pragma once

#include <stddef.h>

struct embedded_file {
    const char *path; /* from the repository's root */
    const char *text; /* ends with a NUL that size_bytes does not count */
    size_t size_bytes;
};

/* Ends with an entry whose path is NULL. */
extern const struct embedded_file embedded_files[];

const struct embedded_file *embedded_find(const char *path);
