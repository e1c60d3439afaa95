/* Overlap between views, against marking every byte. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "array/overlap.h"
#include "base/random.h"

enum { BLOB_BYTES = 2048 };

static struct blob blob;

static struct view random_view(uint64_t *seed)
{
    static const enum dtype dtypes[] = {DTYPE_I8, DTYPE_F16, DTYPE_F32, DTYPE_F64};
    struct view view = {&blob, dtypes[random_next(seed) % 4], (int)(random_next(seed) % 4), {0}, .offset = 0};
    view.offset = (int64_t)(random_next(seed) % 24);
    for (int axis = 0; axis < view.rank; axis++) {
        view.shape[axis] = (int64_t)(random_next(seed) % 5);
        view.strides[axis] = (int64_t)(random_next(seed) % 25) - 12;
        if (view.strides[axis] < 0)
            view.offset -= view.strides[axis] * (view.shape[axis] - 1);
    }
    return view;
}

static void count_uses(const struct view *view, int uses[BLOB_BYTES])
{
    int64_t size = (int64_t)dtype_size(view->dtype);
    for (int64_t element = 0; element < view_element_count(view); element++) {
        int64_t position = view->offset, rest = element;
        for (int axis = 0; axis < view->rank; rest /= view->shape[axis++])
            position += rest % view->shape[axis] * view->strides[axis];
        for (int64_t i = 0; i < size; i++)
            uses[position * size + i]++;
    }
}

static void random_views_overlap_exactly_when_they_share_a_byte(void **state)
{
    (void)state;
    uint64_t seed = 1;
    int overlap_count = 0;
    for (int i = 0; i < 20000; i++) {
        struct view one = random_view(&seed), other = random_view(&seed);
        int by_one[BLOB_BYTES] = {0}, by_other[BLOB_BYTES] = {0};
        count_uses(&one, by_one);
        count_uses(&other, by_other);
        bool share = false, repeats = false;
        for (int at = 0; at < BLOB_BYTES; at++) {
            share |= by_one[at] && by_other[at];
            repeats |= by_one[at] > 1;
        }
        assert_int_equal(views_overlap(&one, &other), share);
        assert_int_equal(view_overlaps_itself(&one), repeats);
        overlap_count += share;
    }
    assert_in_range(overlap_count, 1000, 19000);
}

static void parts_of_a_huge_matrix_are_told_apart(void **state)
{
    (void)state;
    const int64_t side = 1000000;
    struct view left = {&blob, DTYPE_F32, 2, {side, side / 2}, {side, 1}, .offset = 0}, right = left, even = left, odd;
    right.offset = side / 2;
    assert_false(views_overlap(&left, &right));
    right.offset--;
    assert_true(views_overlap(&left, &right));
    even.strides[1] = 2;
    odd = even;
    odd.offset = 1;
    assert_false(views_overlap(&even, &odd));
    assert_false(view_overlaps_itself(&even));
    assert_false(view_overlaps_itself(
        &(struct view){&blob, DTYPE_F32, 3, {side, 3, side}, {-1, side * side, side}, .offset = side}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_views_overlap_exactly_when_they_share_a_byte),
                                       cmocka_unit_test(parts_of_a_huge_matrix_are_told_apart)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
