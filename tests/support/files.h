/* Files and folders for tests. */
#pragma once

#include "support/arena.h"

/* A new empty folder, removed with the arena. */
char *temp_folder(void);

struct bytes file_read(const char *path);

/* Returns path. */
const char *file_write(const char *path, struct bytes contents);

/* The paths that match a shell pattern, sorted and ending with NULL. */
char **files_matching(const char *pattern);

/* The build folder: the running program is BUILD/tests/KIND/NAME. */
char *build_folder(void);
