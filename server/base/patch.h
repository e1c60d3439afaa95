/*
 * Overwrites parts of a stored blob in place, between its readers. Any thread.
 *
 * Whoever reads a stored blob holds it meanwhile, and then sees every patch that the blob has taken, and no other. A
 * patch waits for the brief holds that are under way, and new holds wait for the patch, so its writer waits for
 * neither. A blob with a long hold takes no patch: its writer goes on in a copy.
 */
#pragma once

#include "base/blob.h"

struct patch {
    struct patch *next;
    struct blob *bytes; /* one reference; those of all the places, end to end */
    int place_count;
    struct interval places[]; /* in bytes */
};

/* Accepts NULL. */
void patch_free(struct patch *patch);

/* Copies bytes that lie end to end to their places in `data`. */
void places_fill(void *data, const struct interval *places, int64_t count, const char *bytes);

/* False while a patch waits. */
bool blob_try_hold(struct blob *blob, enum hold hold);

/* May wait for a device's brief holds, so only workers call it, and with no brief hold of their own. */
void blob_hold(struct blob *blob, enum hold hold);

/* The last to end its hold applies the patches that wait. */
void blob_end_hold(struct blob *blob, enum hold hold);

/* Turns a long hold into a blob of the same bytes, whose release ends it. A failure ends it too. */
struct blob *blob_snapshot(struct blob *held, struct error *err);

/* A long hold with no end, for a blob that has other owners than one stored name. May wait, as blob_hold() does. */
void blob_freeze(struct blob *blob);

/* Waits until the blob has no long hold, or until the time. Returns whether it could take a patch then. */
bool blob_await_long_holds(struct blob *blob, double deadline_ms);

/* False if the blob has a long hold. Otherwise it owns the patch, and the caller has a brief hold to end. */
bool blob_take_patch(struct blob *blob, struct patch *patch);

/* During a hold: adds the places that were overwritten since blob->revision was `revision`. False if they are too many
   to be remembered, or when out of memory. */
bool blob_list_overwritten(const struct blob *blob, int64_t revision, struct intervals *places);
