/* The memory budget, the pool, and pinning. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/random.h"
#include "memory/memory.h"
#include "memory/slab.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

enum { MIB = 1 << 20, LIMIT = 64 * MIB };

struct rig {
    struct pool *workers;
    struct memory *memory;
    atomic_int pin_calls, pinned_now;
    bool pinning_fails;
};

static void *pin(void *context, void *data, size_t size_bytes)
{
    struct rig *rig = context;
    rig->pin_calls++;
    if (rig->pinning_fails)
        return NULL;
    memset(data, 0, size_bytes);
    rig->pinned_now++;
    return rig;
}

static void unpin(void *rig)
{
    ((struct rig *)rig)->pinned_now--;
}

static void rig_open(struct rig *rig, bool has_pinner)
{
    struct error err;
    rig->workers = pool_create("worker", 1, &err);
    rig->memory = memory_create(LIMIT, has_pinner ? &(struct pinner){pin, unpin, rig} : NULL, rig->workers, &err);
    assert_non_null(rig->memory);
}

static void rig_close(struct rig *rig)
{
    assert_int_equal(memory_used_bytes(rig->memory), 0);
    pool_destroy(rig->workers);
    memory_destroy(rig->memory);
    assert_int_equal(rig->pinned_now, 0);
}

static void post(void *semaphore)
{
    sem_post(semaphore);
}

static void finish_chores(struct rig *rig)
{
    sem_t done;
    struct errand errand;
    sem_init(&done, 0, 0);
    memory_trim(rig->memory);
    pool_submit(rig->workers, &errand, post, &done);
    sem_wait(&done);
    sem_destroy(&done);
}

static struct blob *take(struct rig *rig, size_t size_bytes)
{
    struct error err;
    struct blob *blob = memory_allocate(rig->memory, NULL, size_bytes, &err);
    assert_non_null(blob);
    assert_int_equal((uintptr_t)blob->data % (size_bytes >= 4096 ? 4096 : BLOB_ALIGNMENT), 0);
    return blob;
}

static bool is_pinned(const struct blob *blob)
{
    return ((const struct block *)blob)->slab->pinner != NULL;
}

TEST(size_classes_waste_little)
{
    for (int64_t size = 1; size < INT64_MAX / 2; size += size / 37 + 1) {
        int index = size_class_index(size);
        assert_in_range(size_class_bytes(index), size, size + max_i64(size / 8, 4096));
        assert_int_equal(size_class_index(size_class_bytes(index)), index);
    }
    assert_in_range(size_class_index(INT64_MAX), 0, SIZE_CLASS_COUNT - 1);
}

TEST(the_budget_is_exact_and_idle_blocks_give_way)
{
    struct rig rig = {0};
    struct error err;
    rig_open(&rig, false);
    assert_null(memory_allocate(rig.memory, NULL, LIMIT + 1, &err));
    assert_int_equal(err.code, ERROR_TOO_LARGE);
    assert_null(memory_allocate(rig.memory, NULL, SIZE_MAX, &err));
    struct blob *most = take(&rig, LIMIT - 5);
    assert_false(memory_reserve(rig.memory, NULL, 6, &err));
    assert_int_equal(err.code, ERROR_OVERLOADED);
    blob_release(take(&rig, 5));
    void *data = most->data;
    blob_release(most);
    assert_int_equal(memory_idle_bytes(rig.memory), LIMIT);
    most = take(&rig, LIMIT - 1000);
    assert_ptr_equal(most->data, data);
    blob_release(most);
    assert_true(memory_reserve(rig.memory, NULL, 1, &err));
    assert_int_equal(memory_idle_bytes(rig.memory), 0);
    memory_unreserve(rig.memory, NULL, 1);
    rig_close(&rig);
}

TEST(exempt_blobs_leave_the_budget_once)
{
    struct rig rig = {0};
    struct error err;
    rig_open(&rig, false);
    struct blob *blobs[] = {take(&rig, MIB), blob_allocate(&heap_allocator, MIB, &err),
                            blob_allocate(memory_exempt_allocator(rig.memory), (size_t)2 * LIMIT, &err)};
    for (size_t i = 0; i < COUNT_OF(blobs); i++) {
        memory_exempt(rig.memory, blobs[i]);
        memory_exempt(rig.memory, blobs[i]);
        assert_int_equal(memory_used_bytes(rig.memory), 0);
        blob_release(blobs[i]);
    }
    assert_in_range(memory_idle_bytes(rig.memory), 0, LIMIT);
    rig_close(&rig);
}

TEST(a_repeated_request_gets_pinned_blocks)
{
    static const size_t sizes[] = {0, 100, 100, 5000, 5000, MIB, MIB, MIB};
    struct rig rig = {0};
    rig_open(&rig, true);
    for (int round = 0; round < 3; round++) {
        struct blob *blobs[COUNT_OF(sizes)];
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            blobs[i] = take(&rig, sizes[i]);
            assert_int_equal(is_pinned(blobs[i]), round > 0);
        }
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            blob_release(blobs[i]);
        finish_chores(&rig);
        assert_int_equal(rig.pin_calls, 5); /* small blocks of one class share a slab */
    }
    struct blob *all = take(&rig, LIMIT);
    finish_chores(&rig);
    assert_int_equal(rig.pinned_now, 0);
    blob_release(all);
    rig_close(&rig);
}

TEST(failed_pinning_falls_back_to_pageable_blocks)
{
    struct rig rig = {.pinning_fails = true};
    rig_open(&rig, true);
    for (int round = 0; round < 2; round++) {
        struct blob *blob = take(&rig, MIB);
        assert_false(is_pinned(blob));
        blob_release(blob);
        finish_chores(&rig);
    }
    assert_in_range(rig.pin_calls, 1, 2);
    rig_close(&rig);
}

/* Returns NULL if a blob's bytes changed while it was held. */
static void *churn(void *context)
{
    struct rig *rig = context;
    struct blob *held[8] = {0};
    uint64_t seed = (uintptr_t)held;
    bool ok = true;
    for (size_t round = 0; round < 4000 + COUNT_OF(held); round++) {
        struct blob **slot = &held[round % COUNT_OF(held)];
        ok = ok && (!*slot || *(struct blob ***)(*slot)->data == slot);
        blob_release(*slot);
        struct error err;
        size_t size_bytes = 8 + random_next(&seed) % ((size_t)1 << random_next(&seed) % 26);
        *slot = round < 4000 ? memory_allocate(rig->memory, NULL, size_bytes, &err) : NULL;
        if (*slot)
            *(struct blob ***)(*slot)->data = slot;
        if (*slot && round % 7 == 0)
            memory_exempt(rig->memory, *slot);
    }
    return ok ? rig : NULL;
}

TEST(threads_never_share_a_block)
{
    struct rig rig = {0};
    rig_open(&rig, true);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, churn, &rig), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *ok;
        pthread_join(threads[i], &ok);
        assert_non_null(ok);
    }
    assert_in_range(memory_idle_bytes(rig.memory), 0, LIMIT);
    rig_close(&rig);
}

TEST(callers_stay_within_the_limit_and_leave_room_for_those_who_need_less)
{
    struct rig rig = {0};
    struct error err;
    rig_open(&rig, false);
    struct caller heavy = {.memory_quota_bytes = INT64_MAX}, light = heavy, medium = heavy;
    assert_true(memory_reserve(rig.memory, &heavy, LIMIT, &err));
    assert_false(memory_reserve(rig.memory, &light, MIB, &err));
    assert_false(memory_reserve(rig.memory, &medium, (int64_t)2 * MIB, &err));
    memory_unreserve(rig.memory, &heavy, (int64_t)3 * MIB);
    for (int round = 0; round < 2; round++) {
        assert_false(memory_reserve(rig.memory, &heavy, 1, &err));
        assert_true(memory_reserve(rig.memory, &medium, (int64_t)2 * MIB, &err));
        assert_true(memory_reserve(rig.memory, &light, MIB, &err));
        memory_unreserve(rig.memory, &medium, (int64_t)2 * MIB);
        memory_unreserve(rig.memory, &light, MIB);
    }
    memory_unreserve(rig.memory, &heavy, heavy.memory_bytes);
    rig_close(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(size_classes_waste_little),
        cmocka_unit_test(the_budget_is_exact_and_idle_blocks_give_way),
        cmocka_unit_test(callers_stay_within_the_limit_and_leave_room_for_those_who_need_less),
        cmocka_unit_test(exempt_blobs_leave_the_budget_once),
        cmocka_unit_test(a_repeated_request_gets_pinned_blocks),
        cmocka_unit_test(failed_pinning_falls_back_to_pageable_blocks),
        cmocka_unit_test(threads_never_share_a_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
