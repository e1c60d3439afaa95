/* Reads the small text files that an operator writes: settings, tokens, certificates. */
#pragma once

#include "base/error.h"

/* Returns the whole file, for the caller to free. It drops a byte order mark, and turns a lone CR into LF. `purpose`
   names the file in errors. */
char *text_file_read(const char *path, const char *purpose, struct error *err);

/* Cuts white space from both ends, in place. */
char *text_trim(char *text);

/* The bytes that a size such as 512M stands for, or NAN. K, KB and KiB all mean 1024. */
double text_read_size(const char *text);
