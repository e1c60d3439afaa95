/* Brings a resident copy up to date with the rows that were appended or overwritten since it was made. */
#pragma once

#include "base/blob.h"
#include "launch/plan.h"
#include "opencl/attachment.h"

/* Of the wanted rows, those that a copy lacks if it has the first held_count as they were at a revision of the held
   blob. They are in order and apart. False if that is not known; free stale->at either way. */
bool upkeep_list_stale_rows(const struct blob *source, struct source_rows wanted, int64_t held_count, int64_t revision,
                            struct intervals *stale);

/* Gives `narrowed` the plan's buffers and programs, and launches of its own: those that fill a buffer which has stale
   rows do only these. Free the launches either way. */
bool upkeep_narrow_plan(const struct plan *plan, const struct attachment *attachments, struct plan *narrowed,
                        struct error *err);
