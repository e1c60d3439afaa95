/* Folders on disk. */
#pragma once

#include <stdbool.h>

/* As mkdir -p. False, with errno set, on failure. */
bool folders_create(const char *path);
