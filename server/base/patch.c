#include "base/patch.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/lock.h"

/* After this many overwrites, making a copy afresh costs little for each. */
enum { LEAST_HISTORY = 64, BYTES_PER_REMEMBERED_PLACE = 16384 };

/* Guards every blob's holds and patches. */
static pthread_mutex_t lock = BUSY_MUTEX_INITIALIZER;
static pthread_cond_t hold_ended = PTHREAD_COND_INITIALIZER;

void patch_free(struct patch *patch)
{
    if (patch)
        blob_release(patch->bytes);
    free(patch);
}

void places_fill(void *data, const struct interval *places, int64_t count, const char *bytes)
{
    for (const struct interval *place = places; place < places + count; place++) {
        memcpy((char *)data + place->first, bytes, (size_t)(place->end - place->first));
        bytes += place->end - place->first;
    }
}

static int64_t history_length(const struct blob *blob)
{
    return LEAST_HISTORY + (int64_t)blob->size_bytes / BYTES_PER_REMEMBERED_PLACE;
}

static void remember(struct blob *blob, const struct patch *patch)
{
    if (blob->revision == 0)
        blob->history = malloc((size_t)history_length(blob) * sizeof *blob->history);
    for (int i = 0; i < patch->place_count; i++, blob->revision++)
        if (blob->history)
            blob->history[blob->revision % history_length(blob)] = patch->places[i];
}

bool blob_list_overwritten(const struct blob *blob, int64_t revision, struct intervals *places)
{
    for (; revision < blob->revision; revision++) {
        if (!blob->history || blob->revision - revision > history_length(blob) ||
            !LIST_MAKE_ROOM(&places->at, places->count))
            return false;
        places->at[places->count++] = blob->history[revision % history_length(blob)];
    }
    return true;
}

static bool take_hold(struct blob *blob, enum hold hold, bool waits)
{
    LOCK_SCOPE(&lock);
    while (waits && blob->patches)
        pthread_cond_wait(&hold_ended, &lock);
    blob->holds[hold] += !blob->patches;
    return !blob->patches;
}

bool blob_try_hold(struct blob *blob, enum hold hold)
{
    return take_hold(blob, hold, false);
}

void blob_hold(struct blob *blob, enum hold hold)
{
    take_hold(blob, hold, true);
}

void blob_end_hold(struct blob *blob, enum hold hold)
{
    LOCK_SCOPE(&lock);
    /* A patch stays on the list while it is applied, which keeps readers away. */
    for (struct patch *patch; blob->holds[HOLD_BRIEF] == 1 && (patch = blob->patches);) {
        pthread_mutex_unlock(&lock);
        places_fill(blob->data, patch->places, patch->place_count, patch->bytes->data);
        remember(blob, patch);
        blob_release(patch->bytes);
        pthread_mutex_lock(&lock);
        blob->patches = patch->next;
        free(patch);
    }
    if (--blob->holds[hold] == 0)
        pthread_cond_broadcast(&hold_ended);
}

static void end_snapshot(struct blob *snapshot)
{
    blob_end_hold(snapshot->whole, HOLD_LONG);
    blob_release(snapshot->whole);
    free(snapshot);
}

struct blob *blob_snapshot(struct blob *held, struct error *err)
{
    /* Only what a job has computed can have a keeper, and that is frozen. */
    bool is_frozen = held->is_frozen;
    struct blob *snapshot = is_frozen ? blob_retain(held) : blob_window(held, 0, (int64_t)held->size_bytes, err);
    if (snapshot && !is_frozen)
        snapshot->destroy = end_snapshot;
    else
        blob_end_hold(held, HOLD_LONG);
    return snapshot;
}

void blob_freeze(struct blob *blob)
{
    blob_hold(blob, HOLD_LONG);
    blob->is_frozen = true;
    blob_end_hold(blob, HOLD_LONG);
}

bool blob_await_long_holds(struct blob *blob, double deadline_ms)
{
    LOCK_SCOPE(&lock);
    while (blob->holds[HOLD_LONG] > 0 && clock_now_ms() < deadline_ms)
        clock_wait_until(&hold_ended, &lock, deadline_ms);
    return blob->holds[HOLD_LONG] == 0 && !blob->is_frozen;
}

bool blob_take_patch(struct blob *blob, struct patch *patch)
{
    LOCK_SCOPE(&lock);
    if (blob->holds[HOLD_LONG] > 0 || blob->is_frozen)
        return false;
    struct patch **last = &blob->patches;
    while (*last)
        last = &(*last)->next;
    *last = patch;
    blob->holds[HOLD_BRIEF]++;
    blob->held_by = 0;
    return true;
}
