/* The thread that acts on time: timeouts, expiry, trimming, and the watchdog over the devices. */
#pragma once

#include "engine/inside.h"

struct housekeeper;

struct housekeeper *housekeeper_start(struct engine *engine, struct error *err);
void housekeeper_stop(struct housekeeper *housekeeper);

/* Any thread. Makes sure that a round happens by then. */
void housekeeper_wake_by(struct housekeeper *housekeeper, double deadline_ms);

/* Stops each unfinished job whose deadline is not after until_ms: as timed out, or with `reason` if there is one.
   Returns the earliest deadline left. */
double housekeeper_stop_jobs(struct engine *engine, double until_ms, const struct error *reason);
