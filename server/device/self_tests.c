#include "device/self_tests.h"

#include <stdlib.h>

#include "base/list.h"
#include "opencl/programs.h"

bool self_tests_cover(struct self_tests *tests, struct context *context, struct solution *solution)
{
    unsigned serial = tests->serial;
    if (solution->ready_on == serial)
        return true;
    for (int i = 0; i < solution->use_count; i++)
        if (!self_tests_have(tests, &solution->uses[i]))
            return false;
    if (context && !programs_are_built(context, &solution->plan))
        return false;
    if (context)
        solution->ready_on = serial;
    return true;
}

bool self_tests_have(struct self_tests *tests, const struct kernel_use *use)
{
    bool has_passed = false;
    pthread_mutex_lock(&tests->lock);
    for (int i = 0; i < tests->pass_count && !has_passed; i++)
        has_passed = kernel_uses_match(&tests->passes[i], use);
    pthread_mutex_unlock(&tests->lock);
    return has_passed;
}

bool self_tests_have_any_variant(struct self_tests *tests, const struct kernel *kernel, enum dtype dtype)
{
    bool has_passed = false;
    pthread_mutex_lock(&tests->lock);
    for (int i = 0; i < tests->pass_count && !has_passed; i++)
        has_passed = tests->passes[i].kernel == kernel && tests->passes[i].dtype == dtype;
    pthread_mutex_unlock(&tests->lock);
    return has_passed;
}

bool self_tests_add(struct self_tests *tests, const struct kernel_use *use, struct error *err)
{
    pthread_mutex_lock(&tests->lock);
    bool has_room = LIST_MAKE_ROOM(&tests->passes, tests->pass_count);
    if (has_room)
        tests->passes[tests->pass_count++] = *use;
    pthread_mutex_unlock(&tests->lock);
    return has_room || error_out_of_memory(err);
}

void self_tests_forget(struct self_tests *tests, const struct kernel *kernel)
{
    pthread_mutex_lock(&tests->lock);
    tests->serial++;
    for (int i = tests->pass_count - 1; i >= 0; i--)
        if (tests->passes[i].kernel == kernel)
            tests->passes[i] = tests->passes[--tests->pass_count];
    pthread_mutex_unlock(&tests->lock);
}

void self_tests_forget_all(struct self_tests *tests)
{
    pthread_mutex_lock(&tests->lock);
    tests->serial++;
    free(tests->passes);
    tests->passes = NULL;
    tests->pass_count = 0;
    pthread_mutex_unlock(&tests->lock);
}
