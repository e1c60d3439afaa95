/* Unpacks gzip a piece at a time, so that whoever takes the pieces can stop at a limit. */
#pragma once

#include "base/error.h"
#include "base/text.h"

bool gzip_recognizes(struct text signature);

typedef bool gzip_consumer(void *context, struct text piece, struct error *err);

/* `subject` names the file in errors. */
bool gzip_unpack(struct text packed, const char *subject, gzip_consumer *consume, void *context, struct error *err);
