/* Two elements share an address when some sum of strides, each taken a bounded number of times, equals the distance
   between the views' offsets. That is a bounded linear Diophantine equation, which is solved by a pruned search. */
#include "array/overlap.h"

#include <stdlib.h>

#include "base/arith.h"

enum { MAX_TERMS = 2 * VIEW_MAX_AXES + 1, MAX_TRIES = 50000 };

struct stride_sum {
    int term_count;
    struct stride_term {
        int64_t stride, most_times;
    } terms[MAX_TERMS]; /* positive strides, longest first */
    int64_t target;
    int tries;
};

/* Adds a stride that may be taken any number of times from least_times to most_times. */
static void add_term(struct stride_sum *sum, int64_t stride, int64_t least_times, int64_t most_times)
{
    sum->target -= stride * (stride > 0 ? least_times : most_times);
    struct stride_term term = {llabs(stride), most_times - least_times};
    if (term.stride == 0 || term.most_times == 0)
        return;
    for (int i = 0; i < sum->term_count; i++) {
        struct stride_term held = sum->terms[i];
        if (held.stride == term.stride) {
            sum->terms[i].most_times += term.most_times;
            return;
        }
        if (held.stride < term.stride) {
            sum->terms[i] = term;
            term = held;
        }
    }
    sum->terms[sum->term_count++] = term;
}

static bool can_reach(struct stride_sum *sum, int first, int64_t target)
{
    if (target <= 0 || first == sum->term_count)
        return target == 0;
    struct stride_term term = sum->terms[first];
    int64_t rest_reach = 0, divisor = term.stride;
    for (int i = first + 1; i < sum->term_count; i++) {
        rest_reach += sum->terms[i].stride * sum->terms[i].most_times;
        divisor = greatest_common_divisor(divisor, sum->terms[i].stride);
    }
    if (target % divisor != 0)
        return false;
    int64_t least_times = divide_up(max_i64(target - rest_reach, 0), term.stride);
    for (int64_t times = min_i64(term.most_times, target / term.stride); times >= least_times; times--)
        if (++sum->tries > MAX_TRIES || can_reach(sum, first + 1, target - times * term.stride))
            return true;
    return false;
}

/* Adds a view's axes. Distances are in units of the smaller element size, which divides the larger one. */
static void add_view(struct stride_sum *sum, const struct view *view, int64_t unit_bytes, int sign)
{
    int64_t units = (int64_t)dtype_size(view->dtype) / unit_bytes;
    sum->target -= sign * view->offset * units;
    add_term(sum, sign, 0, units - 1);
    for (int axis = 0; axis < view->rank; axis++)
        add_term(sum, sign * view->strides[axis] * units, 0, view->shape[axis] - 1);
}

bool views_overlap(const struct view *one, const struct view *other)
{
    if (one->blob != other->blob || view_element_count(one) == 0 || view_element_count(other) == 0)
        return false;
    int64_t unit_bytes = min_i64((int64_t)dtype_size(one->dtype), (int64_t)dtype_size(other->dtype));
    struct stride_sum sum = {0};
    add_view(&sum, one, unit_bytes, 1);
    add_view(&sum, other, unit_bytes, -1);
    return can_reach(&sum, 0, sum.target);
}

/* Two different indices first differ along some axis, and may differ either way along those after it. */
bool view_overlaps_itself(const struct view *view)
{
    for (int first = 0; first < view->rank && view_element_count(view) > 0; first++) {
        if (view->shape[first] == 1)
            continue;
        struct stride_sum sum = {0};
        add_term(&sum, view->strides[first], 1, view->shape[first] - 1);
        for (int axis = first + 1; axis < view->rank; axis++)
            add_term(&sum, view->strides[axis], 1 - view->shape[axis], view->shape[axis] - 1);
        if (can_reach(&sum, 0, sum.target))
            return true;
    }
    return false;
}
