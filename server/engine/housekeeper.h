/* The thread that acts on time: timeouts, expiry, trimming, parked jobs, and the watchdog over the devices. */
#pragma once

#include "engine/job.h"

struct housekeeper;

struct housekeeper *housekeeper_start(struct engine *engine, struct error *err);
void housekeeper_stop(struct housekeeper *housekeeper);

/* Any thread. Makes sure that a round happens by then. */
void housekeeper_wake_by(struct housekeeper *housekeeper, double deadline_ms);
