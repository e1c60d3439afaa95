/* Files in data_dir whose contents the daemon does not hold: damaged at the start, or added or changed since. No write
   may destroy one. `known` is the file's stamp when the daemon last read or wrote it, and zeroed if it never did. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* It has no inode number, which some file systems do not keep, and no time of change, which a backup's link moves. */
struct file_stamp {
    int64_t size_bytes, modified_s, modified_ns;
};

/* Follows links. Zeroed if there is no file. */
struct file_stamp file_stamp(int dir_fd, const char *file);

/* Fails with conflict if a foreign file has this name, unless the write displaces one and this one can be moved. */
bool foreign_check(int dir_fd, const char *file, const struct file_stamp *known, bool displaces, struct error *err);

/* Fails with conflict if the folder ignores case, and has this name in another spelling. */
bool foreign_check_spelling(int dir_fd, const char *file, struct error *err);

/* Renames the file if it is foreign. Returns zero or an error number. */
int foreign_move_aside(int dir_fd, const char *file, const struct file_stamp *known);
