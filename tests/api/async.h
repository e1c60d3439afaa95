/* Async jobs, and one that runs until it is stopped. */
#pragma once

#include "support/suite.h"

/* The daemon needs these flags to accept the endless job. */
#define ENDLESS_FLAGS "--max-flops", "1e18"

/* A tiny body that asks for many seconds of work on the daemon's device, with a 4 MiB result. */
struct bytes endless_body(const struct daemon *daemon);

/* `path` must say async=true. Returns the job's own path. */
const char *submit_job(const struct daemon *daemon, const char *path, struct bytes body);

/* Returns the job's path once it is running. `query` is more options, each after an ampersand. */
const char *start_endless_job(const struct daemon *daemon, const char *query);

const char *state_of_job(const struct daemon *daemon, const char *job);

/* Long-polls until the job has finished, and returns its description. */
struct reply await_job(const struct daemon *daemon, const char *job);

/* Waits until nothing is queued or running. */
void await_idle(const struct daemon *daemon);
