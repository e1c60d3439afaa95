#include "device/ahead.h"

#include <stdlib.h>

#include "base/log.h"
#include "device/preload.h"
#include "device/preparation.h"
#include "ops/likely.h"

enum { IDLE_AFTER_MS = 1000 }; /* without a job */

enum { WANTED_MAX = 32, SHAPES_REMEMBERED = 64 };

struct ahead {
    struct solution *_Atomic wanted[WANTED_MAX]; /* NULL, or one reference */
    atomic_int wanted_count;
    unsigned next_wanted;

    struct piece pieces[BUILDERS_MAX];
    struct handout {
        struct solution *solution; /* whose pieces are being handed out; one reference */
        int next;
    } soon, likely;
    struct likely_cursor with_matrix, with_none;
    bool has_matrix, has_given_up;
    struct view shapes[SHAPES_REMEMBERED]; /* a ring of those whose calls have been prepared */
    unsigned shape_count;
    struct preload preload;
    double last_busy_ms;
};

struct ahead *ahead_create(void)
{
    return calloc(1, sizeof(struct ahead));
}

void ahead_destroy(struct ahead *ahead)
{
    if (!ahead)
        return;
    for (int i = 0; i < WANTED_MAX; i++)
        solution_release(ahead->wanted[i]);
    solution_release(ahead->soon.solution);
    solution_release(ahead->likely.solution);
    free(ahead);
}

void ahead_pause(struct device *device)
{
    preload_abandon(&device->ahead->preload, &device->residency);
}

/* If the list is full the solution is left out, and the next job that could have used it asks again. */
void ahead_want(struct device *device, struct solution *solution)
{
    struct ahead *ahead = device->ahead;
    bool is_listed = false;
    solution_retain(solution);
    for (int i = 0; i < WANTED_MAX && !is_listed && ahead->wanted[i] != solution; i++)
        is_listed = atomic_compare_exchange_strong(&ahead->wanted[i], &(struct solution *){NULL}, solution);
    if (!is_listed)
        solution_release(solution);
    ahead->wanted_count += is_listed;
    inbox_tell(&device->inbox, NEWS_PROGRESS);
}

/* Takes over the reference. */
static void begin_handout(struct device *device, struct handout *handout, struct solution *solution)
{
    if (solution && self_tests_cover(&device->self_tests, device->residency.pool.context, solution))
        solution_release(solution);
    else
        *handout = (struct handout){.solution = solution};
}

static void take_wanted(struct device *device)
{
    struct ahead *ahead = device->ahead;
    while (ahead->wanted_count > 0 && !ahead->soon.solution) {
        struct solution *solution = atomic_exchange(&ahead->wanted[ahead->next_wanted++ % WANTED_MAX], NULL);
        ahead->wanted_count -= solution != NULL;
        begin_handout(device, &ahead->soon, solution);
    }
}

/* A model has many matrices of a few shapes, and the same calls are likely for them all. */
static void note_matrix(struct ahead *ahead, const struct view *matrix)
{
    for (const struct view *seen = ahead->shapes; seen < ahead->shapes + SHAPES_REMEMBERED; seen++)
        if (view_equals(seen, matrix))
            return;
    ahead->shapes[ahead->shape_count++ % SHAPES_REMEMBERED] = *matrix;
    ahead->with_matrix = (struct likely_cursor){.matrix = *matrix};
    ahead->has_matrix = matrix->rank == 2 && view_element_count(matrix) > 0;
    ahead->has_given_up = false;
}

static bool finish_matrix(struct device *device)
{
    struct ahead *ahead = device->ahead;
    const struct view *matrix = &ahead->with_matrix.matrix;
    if (!ahead->has_given_up)
        log_info("device %d has warmed up for %s matrices of shape %s", device->id, dtype_name(matrix->dtype),
                 view_shape_text(matrix).text);
    ahead->has_matrix = false;
    return true;
}

/* False if nothing is left to upload or to plan, for now. */
static bool take_likely(struct device *device, int out_count)
{
    struct ahead *ahead = device->ahead;
    struct solution *solution = NULL;
    struct view matrix;
    struct error ignored;
    if (preload_continue(&ahead->preload, &device->residency))
        return true;
    if (ahead->has_matrix) {
        if (ahead->has_given_up || !likely_solve_next(&ahead->with_matrix, &device->target, &solution, &ignored))
            return out_count == 0 && finish_matrix(device);
    } else if (preload_begin_next(&ahead->preload, device->settings.store, &device->residency, &matrix)) {
        note_matrix(ahead, &matrix);
    } else if (ahead->has_given_up || !likely_solve_next(&ahead->with_none, &device->target, &solution, &ignored)) {
        return false;
    }
    begin_handout(device, &ahead->likely, solution);
    return true;
}

static void hand_out(struct device *device, struct handout *handout, struct piece *piece)
{
    struct solution *solution = handout->solution;
    piece->solution = solution_retain(solution);
    piece->index = handout->next++;
    preparation_submit_piece(device, piece);
    if (handout->next >= solution->use_count + solution->plan.program_count) {
        solution_release(solution);
        handout->solution = NULL;
    }
}

/* One refusal, such as for a full cache_dir, ends the warm-up, since each likely call would be refused too. */
static struct piece *find_free_piece(struct device *device, int *out_count)
{
    struct piece *free_piece = NULL;
    for (struct piece *piece = device->ahead->pieces; piece < device->ahead->pieces + device->builders.ahead_count;
         piece++) {
        if (piece->is_out) {
            ++*out_count;
            continue;
        }
        device->ahead->has_given_up |= piece->was_refused;
        piece->was_refused = false;
        free_piece = piece;
    }
    return free_piece;
}

bool ahead_step(struct device *device, double now_ms)
{
    struct ahead *ahead = device->ahead;
    const struct scheduler *scheduler = &device->scheduler;
    if (!scheduler->is_trusted ||
        scheduler->counts.queued + scheduler->counts.running + device->builders.waiting_tasks > 0) {
        ahead->last_busy_ms = now_ms;
        ahead_pause(device);
    }
    if (!scheduler->is_trusted)
        return false;
    take_wanted(device);
    if (!ahead->soon.solution && now_ms - ahead->last_busy_ms < IDLE_AFTER_MS)
        return false;
    int out_count = 0;
    struct piece *piece = find_free_piece(device, &out_count);
    struct handout *handout = ahead->soon.solution ? &ahead->soon : &ahead->likely;
    if (!piece)
        return false;
    if (handout->solution)
        hand_out(device, handout, piece);
    else if (device->settings.store && take_likely(device, out_count))
        return true;
    else if (out_count == 0 && device->builders.has_built)
        preparation_submit_piece(device, piece);
    else
        return false;
    return true;
}
