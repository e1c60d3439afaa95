/* Every recipe that a device can run, against a long double reference: sizes, strides, scalars, non-finite data and
   the exact cases. TEST_DEVICE picks the device (an id, gpu or cpu). RECIPES narrows the run to names that contain it,
   or after a "!" do not, and DTYPES to the types that it lists. ROUNDS sets the random cases for each, MAX_EXTENT their
   largest size, and SELF_TESTS how many of them follow a self-test. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "unit/chosen.h"
#include "unit/recipe_cases.h"
#include "unit/recipe_exactness.h"

static bool is_chosen(const char *pattern, const char *name)
{
    return !pattern || (*pattern == '!' ? !strstr(name, pattern + 1) : strstr(name, pattern) != NULL);
}

int main(void)
{
    static struct subject subjects[2 * RECIPE_MAX_COUNT * DTYPE_COMPUTABLE_END];
    static struct CMUnitTest tests[COUNT_OF(subjects)];
    struct device *device = open_chosen_device();
    if (!device)
        return 1;
    const char *recipes = getenv("RECIPES");
    size_t count = 0;
    for (int i = 0; i < recipe_count(); i++)
        for (enum dtype dtype = DTYPE_F16; dtype < DTYPE_COMPUTABLE_END; dtype++) {
            const struct recipe *recipe = recipe_at(i);
            if (!recipe_runs_on(recipe, device_caps(device), dtype) || !is_chosen(recipes, recipe->kernel.name) ||
                !dtype_is_chosen(dtype))
                continue;
            struct subject *subject = &subjects[count];
            *subject = (struct subject){.device = device, .recipe = recipe, .dtype = dtype};
            snprintf(subject->name, sizeof subject->name, "%s %s", recipe->kernel.name, dtype_name(dtype));
            tests[count++] =
                (struct CMUnitTest){.name = subject->name, .test_func = test_recipe, .initial_state = subject};
            if (!has_own_arithmetic(subject))
                continue;
            subject[1] = *subject;
            subject++;
            snprintf(subject->name, sizeof subject->name, "%s %s exactly", recipe->kernel.name, dtype_name(dtype));
            tests[count++] =
                (struct CMUnitTest){.name = subject->name, .test_func = test_exact_cases, .initial_state = subject};
        }
    cmocka_set_test_filter(getenv("TEST_FILTER"));
    int failures = _cmocka_run_group_tests("recipes", tests, count, NULL, NULL);
    device_close(device);
    return failures != 0;
}
