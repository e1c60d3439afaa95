/* Files and folders on disk. Functions that take no struct error set errno when they fail. */
#pragma once

#include "base/error.h"

/* Closes a descriptor unless it is negative, and leaves errno alone. A SCOPED_FD gets that when its block is left. */
void close_if_open(const int *fd);
#define SCOPED_FD __attribute__((cleanup(close_if_open))) int

bool file_write_at(int fd, const void *bytes, size_t size_bytes, size_t offset_bytes);

/* Creates a folder and its parents, as mkdir -p does. */
bool folders_create(const char *path);
