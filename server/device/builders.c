#include "device/builders.h"

#include "base/arith.h"
#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/resources.h"
#include "device/direct.h"
#include "opencl/compile_apart.h"
#include "opencl/programs.h"

/* A compiler takes some hundreds of MiB, and most of a container's memory is meant for matrices. */
#define MEMORY_BYTES_PER_BUILDER ((int64_t)2 << 30)

bool builders_start(struct builders *builders, const struct device_caps *caps, struct error *err)
{
    int64_t count = min_i64(usable_core_count(), usable_memory_bytes() / MEMORY_BYTES_PER_BUILDER);
    /* Threads beyond one for each child and one for this process would only queue in the driver, ahead of a job's. */
    builders->ahead_count = (int)max_i64(1, min_i64(min_i64(count, BUILDERS_MAX), compile_apart_most(caps) + 1));
    return (builders->pool = pool_create("builder", builders->ahead_count + 1, err)) != NULL;
}

void builders_stop(struct builders *builders)
{
    pool_destroy(builders->pool);
    builders->pool = NULL;
}

void builders_enter(struct builders *builders)
{
    LOCK_SCOPE(&builders->lock);
    if (builders->at_work++ == 0)
        builders->progress_ms = clock_now_ms();
}

void builders_leave(struct builders *builders)
{
    LOCK_SCOPE(&builders->lock);
    builders->progress_ms = --builders->at_work ? clock_now_ms() : 0;
    pthread_cond_broadcast(&builders->changed);
}

void builders_await_rest(struct builders *builders)
{
    LOCK_SCOPE(&builders->lock);
    while (builders->at_work > 0)
        pthread_cond_wait(&builders->changed, &builders->lock);
}

static struct test_claim **find_claim(struct builders *builders, const struct kernel_use *use)
{
    struct test_claim **link = &builders->claims;
    while (*link && !kernel_uses_match((*link)->use, use))
        link = &(*link)->next;
    return link;
}

/* Makes this thread the only one that tests the claim's use. If another has it, this waits or else returns false. */
static bool take_claim(struct builders *builders, struct test_claim *claim, bool waits)
{
    LOCK_SCOPE(&builders->lock);
    struct test_claim **link;
    while (*(link = find_claim(builders, claim->use)) && waits)
        pthread_cond_wait(&builders->changed, &builders->lock);
    if (!*link)
        *link = claim;
    return *link == claim;
}

static bool build_and_test(struct device *device, const struct plan *plan, const struct kernel_use *use,
                           struct error *err)
{
    return programs_build(device->context, plan->programs + use->first_program, use->end_program - use->first_program,
                          err) &&
           (self_tests_have(&device->self_tests, use) ||
            (kernel_self_test(direct_runner(device), use, err) && self_tests_add(&device->self_tests, use, err)));
}

static enum verdict judge_failure(struct device *device, const struct kernel_use *use, struct error *err)
{
    const struct kernel *kernel = use->kernel;
    if (err->code == ERROR_OVERLOADED || err->code == ERROR_STORE_FULL || err->code == ERROR_UNAVAILABLE)
        return err->code == ERROR_UNAVAILABLE ? VERDICT_FAULT : VERDICT_REFUSED;
    if (kernel->is_essential) {
        error_format(err, ERROR_DEVICE_ERROR, "the %s kernel for %s did not pass its self-test on %s: %s", kernel->name,
                     dtype_name(use->dtype), device->handle.caps.name, err->detail);
        return VERDICT_REFUSED;
    }
    /* A failed call may be the device's fault, so the kernel gets one more try on a fresh context. */
    unsigned dtype_bit = DTYPE_BIT(use->dtype);
    bool is_fault = err->code == ERROR_DEVICE_ERROR;
    pthread_mutex_lock(&device->builders.lock);
    struct kernel_record *record = target_record(&device->target, kernel);
    bool withdraws = (!is_fault || record->faulted & dtype_bit) && !(record->withdrawn & dtype_bit);
    record->withdrawn |= withdraws ? dtype_bit : 0;
    record->faulted |= is_fault ? dtype_bit : 0;
    pthread_mutex_unlock(&device->builders.lock);
    if (withdraws) {
        log_warning("the %s kernel %s is withdrawn for %s on %s: %s", family_name(kernel->family), kernel->name,
                    dtype_name(use->dtype), device->handle.caps.name, err->detail);
        self_tests_forget(&device->self_tests, kernel);
    }
    return is_fault ? VERDICT_FAULT : VERDICT_WITHDRAWN;
}

/* Another builder may withdraw the kernel meanwhile, for failing in another variant. */
static enum verdict judge_pass(struct device *device, const struct kernel_use *use)
{
    pthread_mutex_lock(&device->builders.lock);
    struct kernel_record *record = target_record(&device->target, use->kernel);
    record->faulted &= ~DTYPE_BIT(use->dtype);
    bool is_withdrawn = record->withdrawn & DTYPE_BIT(use->dtype);
    pthread_mutex_unlock(&device->builders.lock);
    if (is_withdrawn)
        self_tests_forget(&device->self_tests, use->kernel);
    return is_withdrawn ? VERDICT_WITHDRAWN : VERDICT_READY;
}

/* Builds and tests the claimed use, and releases the claim. */
static enum verdict prepare_use(struct device *device, const struct plan *plan, const struct test_claim *claim,
                                struct error *err)
{
    const struct kernel_use *use = claim->use;
    enum verdict verdict = VERDICT_WITHDRAWN;
    if (!target_has_withdrawn(&device->target, use->kernel, use->dtype))
        verdict = build_and_test(device, plan, use, err) ? judge_pass(device, use) : judge_failure(device, use, err);
    if (verdict != VERDICT_READY)
        plan_cache_clear(&device->plans);
    LOCK_SCOPE(&device->builders.lock);
    *find_claim(&device->builders, use) = claim->next;
    pthread_cond_broadcast(&device->builders.changed);
    return verdict;
}

enum verdict builders_prepare(struct device *device, const struct solution *solution, struct error *err)
{
    for (int i = 0; i < solution->use_count; i++) {
        struct test_claim claim = {.use = &solution->uses[i]};
        take_claim(&device->builders, &claim, true);
        enum verdict verdict = prepare_use(device, &solution->plan, &claim, err);
        if (verdict != VERDICT_READY)
            return verdict;
    }
    if (programs_build(device->context, solution->plan.programs, solution->plan.program_count, err))
        return VERDICT_READY;
    if (err->code == ERROR_UNSUPPORTED)
        err->code = ERROR_DEVICE_ERROR;
    return err->code == ERROR_UNAVAILABLE ? VERDICT_FAULT : VERDICT_REFUSED;
}

/* Returns whether there is a working context. Call leave() afterwards in either case. */
static bool enter(struct device *device)
{
    builders_enter(&device->builders);
    return !(device->inbox.news & NEWS_FAULT) && device->state == DEVICE_READY;
}

static void leave(struct device *device, enum verdict verdict)
{
    if (verdict == VERDICT_FAULT)
        inbox_tell(&device->inbox, NEWS_FAULT);
    builders_leave(&device->builders);
}

/* If there is no working context, the task goes back to the owner to wait for one. */
static void prepare_task(void *argument)
{
    struct task *task = argument;
    struct device *device = task->device;
    enum verdict verdict = VERDICT_READY;
    if (enter(device) && !task_is_stopped(task))
        verdict = builders_prepare(device, task->solution, &task->error);
    leave(device, verdict);
    task->timings_ms[0][PHASE_COMPILE] += clock_now_ms() - task->compile_began_ms;
    device->builders.waiting_tasks--;
    if (verdict == VERDICT_READY || verdict == VERDICT_FAULT) {
        hand_to_owner(device, task);
        return;
    }
    task->end = verdict == VERDICT_WITHDRAWN ? TASK_OUTDATED : TASK_FAILED;
    task->ended(task->context);
}

void builders_submit_task(struct device *device, struct task *task)
{
    task->compile_began_ms = clock_now_ms();
    device->builders.waiting_tasks++;
    device->builders.has_built = true;
    pool_submit(device->builders.pool, &task->errand, prepare_task, task);
}

static bool belongs_to_use(const struct solution *solution, int program)
{
    for (const struct kernel_use *use = solution->uses; use < solution->uses + solution->use_count; use++)
        if (program >= use->first_program && program < use->end_program)
            return true;
    return false;
}

/* Prepares one piece of a solution, skipping whatever another builder has begun. */
static enum verdict prepare_share(struct device *device, const struct solution *solution, int index, struct error *err)
{
    int first = index - solution->use_count, end = first + !belongs_to_use(solution, first);
    if (index < solution->use_count) {
        struct test_claim claim = {.use = &solution->uses[index]};
        if (take_claim(&device->builders, &claim, false))
            return prepare_use(device, &solution->plan, &claim, err);
        first = claim.use->first_program;
        end = claim.use->end_program;
    }
    return programs_build_unclaimed(device->context, solution->plan.programs + first, end - first, err)
               ? VERDICT_READY
               : VERDICT_REFUSED;
}

/* Errors are ignored here, since the job that needs the kernel meets them again and reports them. */
static void prepare_piece(void *argument)
{
    struct piece *piece = argument;
    struct device *device = piece->device;
    enum verdict verdict = VERDICT_READY;
    bool has_context = enter(device);
    if (has_context && piece->solution)
        verdict = prepare_share(device, piece->solution, piece->index, &(struct error){0});
    else if (has_context)
        programs_end_spare_compilers(device->context);
    leave(device, verdict);
    solution_release(piece->solution);
    piece->solution = NULL;
    piece->was_refused = verdict == VERDICT_REFUSED;
    piece->is_out = false;
    inbox_tell(&device->inbox, NEWS_PROGRESS);
}

void builders_submit_piece(struct device *device, struct piece *piece)
{
    piece->device = device;
    piece->is_out = true;
    device->builders.has_built = piece->solution != NULL;
    pool_submit(device->builders.pool, &piece->errand, prepare_piece, piece);
}
