/* The members that describe results, matrices and errors. Each call adds to the object that the writer has open. */
#pragma once

#include "request/request.h"
#include "wire/reply/writer.h"

/* Writes id, name (if stored), shape, dtype, device, kernel, recipe, launch, flops, gflops and timings. */
void describe_outcome(struct writer *writer, const struct outcome *outcome);

/* Writes name, shape, dtype and bytes. */
void describe_matrix(struct writer *writer, const char *name, const struct view *matrix);

/* Writes RFC 9457's type, title, status and detail, and our own code. */
void describe_error(struct writer *writer, const struct error *error, int status, const char *title);
