/* A device's owner thread, which reads its inbox, drives the scheduler, and recovers from faults. */
#pragma once

/* The thread's loop. `argument` is the device. It returns after NEWS_STOP. */
void owner_run(void *argument);
