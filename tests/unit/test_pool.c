/* The order in which a pool starts its errands. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <semaphore.h>
#include <string.h>

#include "base/pool.h"

static char started[16];

static void note(void *letter)
{
    strncat(started, letter, 1);
}

static sem_t is_held;

static void hold_thread(void *gate)
{
    sem_post(&is_held);
    sem_wait(gate);
}

static void owners_take_turns_and_each_keeps_its_order(void **state __attribute__((unused)))
{
    static char letters[] = "abcdXYe1";
    static const int owner_of[] = {0, 0, 0, 0, 1, 1, 0, 2};
    struct errand first, errands[sizeof letters];
    sem_t gate;
    sem_init(&gate, 0, 0);
    sem_init(&is_held, 0, 0);
    struct pool *pool = pool_create("worker", 1, &(struct error){0});
    pool_submit(pool, &first, hold_thread, &gate);
    sem_wait(&is_held);
    for (int i = 0; letters[i]; i++)
        pool_submit_for(pool, &letters[owner_of[i]], &errands[i], note, &letters[i]);
    sem_post(&gate);
    pool_destroy(pool);
    assert_string_equal(started, "aX1bYcde");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(owners_take_turns_and_each_keeps_its_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
