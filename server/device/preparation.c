#include "device/preparation.h"

#include "base/clock.h"
#include "base/log.h"
#include "device/direct.h"
#include "device/rates.h"
#include "opencl/probe.h"
#include "opencl/programs.h"
#include "ops/likely.h"

enum verdict {
    VERDICT_READY,
    VERDICT_WITHDRAWN, /* plan again */
    VERDICT_FAULT,     /* the context needs rebuilding, or is being rebuilt; then try again */
    VERDICT_REFUSED    /* the task fails with the error */
};

static void replace_context(struct device *device, struct context *context)
{
    pthread_mutex_lock(&device->context_lock);
    context_close(device->context);
    device->context = context;
    pthread_mutex_unlock(&device->context_lock);
}

static void close_context(void *device)
{
    replace_context(device, NULL);
}

void preparation_close(struct device *device)
{
    pool_submit(device->compiler, &device->close_errand, close_context, device);
}

/* What was withdrawn while the whole device was failing says nothing about the kernels. */
static void restore_recipes(struct device *device)
{
    for (struct kernel_record *record = device->target.records; record->kernel; record++)
        record->withdrawn = 0;
    plan_cache_clear(&device->plans);
}

static void open_context(void *argument)
{
    struct device *device = argument;
    device->preparing_since_ms = clock_now_ms();
    if (device->restores_recipes)
        restore_recipes(device);
    close_context(device);
    self_tests_forget_all(&device->self_tests);
    replace_context(device,
                    context_open(&device->handle, device->settings.cache_dir, &device->counters, &device->failure));
    if (device->context && !device->settings.is_for_tools)
        rates_review(device->context, device->settings.cache_dir);
    device->preparing_since_ms = 0;
    inbox_tell(&device->inbox, NEWS_OPENED);
}

void preparation_open(struct device *device, bool restores_recipes)
{
    device->restores_recipes = restores_recipes;
    pool_submit(device->compiler, &device->open_errand, open_context, device);
}

static bool build_and_test(struct device *device, const struct plan *plan, const struct kernel_use *use,
                           struct error *err)
{
    return programs_build(device->context, plan->programs + use->first_program, use->end_program - use->first_program,
                          err) &&
           (self_tests_have(&device->self_tests, use) ||
            (use->kernel->self_test(direct_runner(device), use, err) && self_tests_add(&device->self_tests, use, err)));
}

static enum verdict prepare_use(struct device *device, const struct plan *plan, const struct kernel_use *use,
                                struct error *err)
{
    const struct kernel *kernel = use->kernel;
    struct kernel_record *record = target_record(&device->target, kernel);
    unsigned dtype_bit = DTYPE_BIT(use->dtype);
    if (record->withdrawn & dtype_bit)
        return VERDICT_WITHDRAWN;
    if (build_and_test(device, plan, use, err)) {
        record->faulted &= ~dtype_bit;
        return VERDICT_READY;
    }
    if (err->code == ERROR_OVERLOADED || err->code == ERROR_STORE_FULL || err->code == ERROR_UNAVAILABLE)
        return err->code == ERROR_UNAVAILABLE ? VERDICT_FAULT : VERDICT_REFUSED;
    if (kernel->is_essential) {
        error_format(err, ERROR_DEVICE_ERROR, "the %s kernel for %s did not pass its self-test on %s: %s", kernel->name,
                     dtype_name(use->dtype), device->handle.caps.name, err->detail);
        return VERDICT_REFUSED;
    }
    /* A failed call may be the device's doing, so the kernel gets one more try on a fresh context. */
    bool is_fault = err->code == ERROR_DEVICE_ERROR;
    if (!is_fault || record->faulted & dtype_bit) {
        log_warning("the %s kernel %s is withdrawn for %s on %s: %s", family_name(kernel->family), kernel->name,
                    dtype_name(use->dtype), device->handle.caps.name, err->detail);
        record->withdrawn |= dtype_bit;
        self_tests_forget(&device->self_tests, kernel);
    }
    record->faulted |= is_fault ? dtype_bit : 0;
    return is_fault ? VERDICT_FAULT : VERDICT_WITHDRAWN;
}

static enum verdict prepare_solution(struct device *device, const struct solution *solution, struct error *err)
{
    for (int i = 0; i < solution->use_count; i++) {
        enum verdict verdict = prepare_use(device, &solution->plan, &solution->uses[i], err);
        if (verdict != VERDICT_READY) {
            plan_cache_clear(&device->plans);
            return verdict;
        }
    }
    if (programs_build(device->context, solution->plan.programs, solution->plan.program_count, err))
        return VERDICT_READY;
    if (err->code == ERROR_UNSUPPORTED)
        err->code = ERROR_DEVICE_ERROR;
    return err->code == ERROR_UNAVAILABLE ? VERDICT_FAULT : VERDICT_REFUSED;
}

static void test_context(void *argument)
{
    struct device *device = argument;
    enum verdict verdict = VERDICT_WITHDRAWN;
    device->preparing_since_ms = clock_now_ms();
    if (caps_lanes_are_items(&device->handle.caps) && !probe_long_loop(device->context, &device->failure))
        verdict = VERDICT_REFUSED;
    while (verdict == VERDICT_WITHDRAWN) {
        struct solution *solution = likely_solve(0, &device->target, &device->failure);
        verdict = solution ? prepare_solution(device, solution, &device->failure) : VERDICT_REFUSED;
        solution_release(solution);
    }
    device->preparing_since_ms = 0;
    inbox_tell(&device->inbox, verdict == VERDICT_READY ? NEWS_PASSED : NEWS_DID_NOT_PASS);
}

void preparation_test(struct device *device)
{
    pool_submit(device->compiler, &device->test_errand, test_context, device);
}

/* With no sound context to test on it does nothing, and a task goes back to wait for one. */
static enum verdict prepare_in_service(struct device *device, const struct solution *solution, struct error *err)
{
    if ((device->inbox.news & NEWS_FAULT) || device->state != DEVICE_READY)
        return VERDICT_READY;
    device->preparing_since_ms = clock_now_ms();
    enum verdict verdict = prepare_solution(device, solution, err);
    device->preparing_since_ms = 0;
    if (verdict == VERDICT_FAULT)
        inbox_tell(&device->inbox, NEWS_FAULT);
    return verdict;
}

static void prepare_task(void *argument)
{
    struct task *task = argument;
    struct device *device = task->device;
    enum verdict verdict =
        task_is_stopped(task) ? VERDICT_READY : prepare_in_service(device, task->solution, &task->error);
    task->compile_ms += clock_now_ms() - task->compile_began_ms;
    if (verdict == VERDICT_READY || verdict == VERDICT_FAULT) {
        hand_to_owner(device, task);
        return;
    }
    task->end = verdict == VERDICT_WITHDRAWN ? TASK_OUTDATED : TASK_FAILED;
    task->ended(task->context);
}

void preparation_prepare(struct device *device, struct task *task)
{
    task->compile_began_ms = clock_now_ms();
    pool_submit(device->compiler, &task->errand, prepare_task, task);
}

/* What goes wrong here is met again, and reported, by the job that needs the kernel. */
static void prepare_ahead(void *argument)
{
    struct device *device = argument;
    struct error ignored;
    struct solution *solution = atomic_exchange(&device->wanted, NULL);
    if (!solution)
        solution = likely_solve(device->next_likely++, &device->target, &ignored);
    if (solution)
        prepare_in_service(device, solution, &ignored);
    solution_release(solution);
    inbox_tell(&device->inbox, NEWS_PREPARED_AHEAD);
}

void preparation_prepare_ahead(struct device *device)
{
    pool_submit(device->compiler, &device->ahead_errand, prepare_ahead, device);
}

static void tell_finished(void *device)
{
    inbox_tell(&((struct device *)device)->inbox, NEWS_FINISHED);
}

void preparation_finish(struct device *device)
{
    pool_submit(device->compiler, &device->last_errand, tell_finished, device);
}
