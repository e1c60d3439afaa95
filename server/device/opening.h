/* The opener thread opens, tests and closes a device's context for the owner, in the order in which it is asked. */
#pragma once

#include "device/inside.h"

/* Replaces the context, and answers with NEWS_OPENED. */
void opening_open(struct device *device, bool restores_recipes);

/* Finds a recipe that gets an ordinary product right, and answers with NEWS_PASSED or NEWS_DID_NOT_PASS. */
void opening_test(struct device *device);

void opening_close(struct device *device);

/* Stops the builders, and answers with NEWS_FINISHED. */
void opening_finish(struct device *device);
