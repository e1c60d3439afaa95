/* Folders on disk. */
#pragma once

#include <stdbool.h>

/* Creates a folder and its parents, as mkdir -p does. On failure, returns false with errno set. */
bool folders_create(const char *path);
