/* What the self-tests of kernels other than recipes share: a builder, and arrays on the host to run its plan on. */
#pragma once

#include "plan/builder.h"

enum { KERNEL_TEST_MAX_ARRAYS = 8 };

struct kernel_test {
    struct plan_runner runner;
    struct builder builder;
    struct blob *blobs[KERNEL_TEST_MAX_ARRAYS]; /* by buffer */
};

typedef bool kernel_test_body(struct kernel_test *test, const struct kernel_use *use, struct error *err);

/* Sets a test up, calls the body, and frees the arrays. */
bool kernel_test_perform(struct plan_runner runner, const struct kernel_use *use, kernel_test_body *body,
                         struct error *err);

/* An array of seeded whole numbers from -largest to largest. If that is zero it is for a result, and holds bits that
   no right answer has, so that an element which is never written shows. Add every array before any launch. */
bool kernel_test_add_array(struct kernel_test *test, enum dtype dtype, int64_t count, int largest, struct place *place,
                           struct error *err);

static inline void *kernel_test_data(const struct kernel_test *test, struct place place)
{
    return test->blobs[place.buffer]->data;
}

/* Runs the launches that were added since the last run. */
bool kernel_test_run(struct kernel_test *test, struct error *err);

/* A verification_failed unless that element of the array is `right`. */
bool kernel_test_expect(const struct kernel_test *test, struct place place, int64_t index, double right,
                        struct error *err);
