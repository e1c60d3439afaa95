/* What a job does for the regions that it uses: pinning them, and filling `out`. For the job's holder. */
#pragma once

#include "engine/job.h"

/* At admission. Settles whether the device is to write the last result straight into out. Otherwise the host copies it
   there, once it is certain: so a run that is repeated finds c as it was, and verify and the store get bytes that no
   caller can change.
 */
void region_use_settle_out(struct job *job);

/* For that case: a blob of just out's bytes. */
struct blob *region_use_open_window(const struct view *out, struct error *err);

/* For the other case. */
bool region_use_delivery_is_quick(const struct job *job);
void region_use_deliver(struct job *job);

/* Whether the job's device would move much through a region that is not pinned for it. Pinning is for workers. */
bool region_use_needs_pinning(const struct job *job);
void region_use_pin(struct job *job);

/* For the housekeeper: drops the pins of contexts that have been rebuilt since it last looked. */
void region_use_drop_old_pins(struct engine *engine);
