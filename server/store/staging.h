/* Changes several files of a folder atomically. The new files are flushed in a hidden subfolder, where an empty file
   stands for a removal. Renaming the subfolder commits them. They are then moved out: after a crash, on restart. */
#pragma once

#include <stdbool.h>

#define STAGED_PREFIX ".matmuld-staged."
#define COMMITTED_PREFIX ".matmuld-committed."

/* Removes a subfolder that was not committed, with its files. */
void staging_discard(int dir_fd, const char *subfolder);

/* Moves a committed subfolder's files out, and removes it. On success that is durable. A failure sets errno. */
bool staging_publish(int dir_fd, const char *subfolder);
