/* What the CLI tells people: arrays, tables, timings and progress. */
#pragma once

#include <cjson/cJSON.h>

#include "matmul.h"

void report_devices(const cJSON *document);
void report_matrices(const cJSON *document);
void report_deleted(const cJSON *document);
void report_jobs(const cJSON *document);
void report_status(const cJSON *status);

/* One line on stderr. */
void report_timings(const struct matmul_reply *reply);

struct progress {
    double began_s, shown_s; /* the second is zero while nothing is shown */
};

/* A matmul_progress whose context is a zeroed struct progress. It shows nothing during the first half second. */
matmul_progress progress_show;
void progress_clear(struct progress *progress);

/* In aligned columns, and only the edges of a large one. */
void print_array(const struct matmul_array *array);
