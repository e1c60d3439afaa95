#include "device/preparation.h"

#include "base/clock.h"
#include "base/log.h"
#include "device/direct.h"
#include "device/rates.h"
#include "opencl/programs.h"
#include "plan/likely.h"
#include "recipes/tuning.h"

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

/* What was withdrawn while the whole device was failing says nothing about the recipes. */
static void restore_recipes(struct device *device)
{
    struct target tuned;
    target_init(&tuned, &device->handle.caps);
    tuning_apply(&tuned, device->settings.tuning_file);
    for (int recipe = 0; recipe < RECIPE_MAX_COUNT; recipe++)
        for (int dtype = 0; dtype < DTYPE_COMPUTABLE_END; dtype++)
            device->target.speed[recipe][dtype] = tuned.speed[recipe][dtype];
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

static void withdraw(struct device *device, const struct product *product, const struct error *reason)
{
    const struct recipe *recipe = recipe_at(product->recipe);
    log_warning("the %s kernel %s is withdrawn for %s on %s: %s", family_name(recipe->family), recipe->name,
                dtype_name(product->gemm.dtype), device->handle.caps.name, reason->detail);
    device->target.speed[product->recipe][product->gemm.dtype] = 0;
    self_tests_forget_recipe(&device->self_tests, product->recipe);
}

static bool build_and_test(struct device *device, const struct plan *plan, const struct product *product,
                           struct error *err)
{
    return programs_build(device->context, plan->programs + product->first_program,
                          product->end_program - product->first_program, err) &&
           (self_tests_have_product(&device->self_tests, product) ||
            (direct_self_test(device, recipe_at(product->recipe), &product->gemm, err) &&
             self_tests_add_product(&device->self_tests, product, err)));
}

static enum verdict prepare_product(struct device *device, const struct plan *plan, const struct product *product,
                                    struct error *err)
{
    bool *has_faulted = &device->has_faulted[product->recipe][product->gemm.dtype];
    if (device->target.speed[product->recipe][product->gemm.dtype] == 0)
        return VERDICT_WITHDRAWN;
    if (build_and_test(device, plan, product, err)) {
        *has_faulted = false;
        return VERDICT_READY;
    }
    if (err->code == ERROR_OVERLOADED || err->code == ERROR_STORE_FULL || err->code == ERROR_UNAVAILABLE)
        return err->code == ERROR_UNAVAILABLE ? VERDICT_FAULT : VERDICT_REFUSED;
    /* A failed call may be the device's doing, so the recipe gets one more try on a fresh context. */
    bool is_fault = err->code == ERROR_DEVICE_ERROR;
    if (!is_fault || *has_faulted)
        withdraw(device, product, err);
    *has_faulted |= is_fault;
    return is_fault ? VERDICT_FAULT : VERDICT_WITHDRAWN;
}

/* Nothing can stand in for most routines, so one that fails costs the task, and is tested again for the next. */
static bool test_routine(struct device *device, enum routine routine, enum dtype dtype, struct error *err)
{
    struct error cause;
    if (self_test_routine(direct_runner(device), &device->target, routine, dtype, &cause)) {
        self_tests_add_routine(&device->self_tests, routine, dtype);
        return true;
    }
    bool is_passing =
        cause.code == ERROR_OVERLOADED || cause.code == ERROR_STORE_FULL || cause.code == ERROR_UNAVAILABLE;
    return error_set(err, is_passing ? cause.code : ERROR_DEVICE_ERROR,
                     "the %s kernel for %s did not pass its self-test on %s: %s", routine_name(routine),
                     dtype_name(dtype), device->handle.caps.name, cause.detail);
}

static enum verdict prepare_shortcuts(struct device *device, const struct solution *solution, struct error *err)
{
    for (enum routine routine = ROUTINE_SCREEN; routine < ROUTINE_COUNT; routine++) {
        for (enum dtype dtype = DTYPE_F16; dtype < DTYPE_COMPUTABLE_END; dtype++) {
            if (!(self_tests_lacking(&device->self_tests, solution, routine) & DTYPE_BIT(dtype)))
                continue;
            if (device->target.are_shortcuts_withdrawn)
                return VERDICT_WITHDRAWN;
            if (test_routine(device, routine, dtype, err))
                continue;
            if (err->code != ERROR_DEVICE_ERROR)
                return err->code == ERROR_UNAVAILABLE ? VERDICT_FAULT : VERDICT_REFUSED;
            log_warning("%s; it is withdrawn", err->detail);
            device->target.are_shortcuts_withdrawn = true;
            plan_cache_clear(&device->plans);
            return VERDICT_WITHDRAWN;
        }
    }
    return VERDICT_READY;
}

static enum verdict prepare_solution(struct device *device, const struct solution *solution, struct error *err)
{
    for (int i = 0; i < solution->product_count; i++) {
        enum verdict verdict = prepare_product(device, &solution->plan, &solution->products[i], err);
        if (verdict != VERDICT_READY) {
            plan_cache_clear(&device->plans);
            return verdict;
        }
    }
    enum verdict shortcuts = prepare_shortcuts(device, solution, err);
    if (shortcuts != VERDICT_READY)
        return shortcuts;
    bool is_ready = programs_build(device->context, solution->plan.programs, solution->plan.program_count, err);
    for (enum routine routine = 0; routine < ROUTINE_COUNT; routine++)
        for (enum dtype dtype = DTYPE_F16; is_ready && dtype < DTYPE_COMPUTABLE_END; dtype++)
            if (self_tests_lacking(&device->self_tests, solution, routine) & DTYPE_BIT(dtype))
                is_ready = test_routine(device, routine, dtype, err);
    if (is_ready)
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
