/* Reads the small text files that an operator writes: settings, tokens, certificates. */
#pragma once

#include "base/error.h"

/* The whole file, less a byte order mark, with a lone CR as LF. `purpose` names it in errors, and a missing
   one is not_found. Free the result. */
char *text_file_read(const char *path, const char *purpose, struct error *err);

/* Cuts white space from both ends, in place. */
char *text_trim(char *text);
