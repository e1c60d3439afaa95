/* The log goes to stderr. Any thread may write to it; each call makes one line, with control characters escaped. */
#pragma once

#include <stdint.h>

#include "base/error.h"

enum log_level { LOG_LEVEL_INFO, LOG_LEVEL_WARNING, LOG_LEVEL_ERROR };
enum log_format { LOG_FORMAT_TEXT, LOG_FORMAT_JSON };

/* Call this before any thread starts. */
void log_set_format(enum log_format format);

/* The line has been written when this returns. */
void log_write(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)

struct log_request {
    const char *id, *peer, *method, *path;
    const char *caller, *trace_id; /* NULL if there is none */
    int64_t status, received_bytes, sent_bytes;
    double duration_ms;
    const char *code, *detail; /* NULL unless it failed */
};

/* Never waits for stderr. A background thread writes these lines; if it falls behind, they are dropped and counted. */
void log_request(const struct log_request *request);

/* These start and stop that thread. Stopping writes the lines that are left, and is safe without a start. */
bool log_start_writer(struct error *err);
void log_stop_writer(void);
