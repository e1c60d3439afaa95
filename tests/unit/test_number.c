/* Decimal text is read exactly as the C library reads it, on the short cut and off it. */
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/random.h"
#include "unit/wire_checks.h"

static void assert_reads_as_strtod(const char *number)
{
    char text[128];
    int length = snprintf(text, sizeof text, "%s,%60s", number, "");
    char *expected_end;
    double wide, expected_wide = strtod(text, &expected_end);
    float narrow, expected_narrow = strtof(text, NULL);
    assert_ptr_equal(number_parse_double(text, text + length, &wide), expected_end);
    assert_ptr_equal(number_parse_float(text, text + length, &narrow), expected_end);
    assert_memory_equal(&wide, &expected_wide, sizeof wide);
    assert_memory_equal(&narrow, &expected_narrow, sizeof narrow);
}

static void reads_the_edges(void **state)
{
    (void)state;
    static const char *const numbers[] = {
        "0",
        "-0.0",
        "1.",
        ".5",
        "0.5:",
        "0.5/",
        "0.5\xB5",
        "16777217",
        "16777219",
        "9007199254740993",
        "9007199254740995",
        "4503599627370496.5",
        "9999999999999999999",
        "18446744073709551616",
        "18446744073709551616.5",
        "0.0000000000000000001",
        "0.00000000000000000001",
        "0.9999999999999999999",
        "1e",
        "1.5E-3",
        "1e39",
        "-1e309",
        "1e-46",
        "-0.001e-400",
        "1e99999999999999999999",
        "1e-99999999999999999999",
        "4e-320",
        "1e-40",
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        assert_reads_as_strtod(numbers[i]);
}

static void reads_random_digits(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 200000; round++) {
        char number[32] = "-";
        size_t length = 2 + random_next(&seed) % 24;
        for (size_t i = 1; i < length; i++)
            number[i] = (char)('0' + random_next(&seed) % 10);
        number[2 + random_next(&seed) % (round % 4 ? 2 : length)] = '.';
        assert_reads_as_strtod(number + round % 2);
    }
}

static void reads_numbers_close_to_a_midpoint(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int round = 0; round < 100000; round++) {
        int kept_bits = round % 2 ? 54 : 25;
        uint64_t midpoint = (random_next(&seed) | UINT64_C(1) << 63) >> (64 - kept_bits) | 1;
        char number[64];
        snprintf(number, sizeof number, "%.*Lg", 17 + round % 3,
                 (long double)midpoint / (long double)(UINT64_C(1) << random_next(&seed) % (kept_bits + 4)));
        assert_reads_as_strtod(number);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_the_edges),
        cmocka_unit_test(reads_random_digits),
        cmocka_unit_test(reads_numbers_close_to_a_midpoint),
    };
    return cmocka_run_group_tests_name("number", tests, NULL, NULL);
}
