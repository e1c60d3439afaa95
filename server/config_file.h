/* Reads an INI file as people save them: any line ending, indentation, quotes, and '#' or ';' comments. */
#pragma once

#include "base/error.h"

/* `source` is "PATH:LINE", for errors. */
typedef bool config_file_visitor(void *context, const char *key, const char *value, const char *source,
                                 struct error *err);

/* Section headings only group keys, and are ignored. */
bool config_file_read(const char *path, config_file_visitor *visit, void *context, struct error *err);
