/* Tuning tables: which section serves a device, what is refused, and that what the tuner writes reads back. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/embedded.h"
#include "recipes/tuning.h"
#include "tune/table.h"

static const struct device_caps card = {
    .name = " Card;  9000 ", .vendor = "Maker Inc.", .type = DEVICE_TYPE_GPU, .nvidia_capability = 77};

static int recipe_named(const char *name, size_t length)
{
    for (int i = 0; i < recipe_count(); i++) {
        if (strlen(recipe_at(i)->kernel.name) == length && strncmp(recipe_at(i)->kernel.name, name, length) == 0)
            return i;
    }
    return -1;
}

/* The factor of the naive recipe, or -1 if the table has none for this device. */
static float factor_in(const char *table, const struct device_caps *caps, enum dtype dtype)
{
    struct tuning tuning = {0};
    struct error err;
    if (!tuning_parse(&tuning, caps, table, &err))
        fail_msg("%s", err.detail);
    struct tuning_factor factor = tuning.factors[recipe_named("naive", 5)][dtype];
    return factor.scope == SCOPE_NONE ? -1 : factor.speed;
}

static void each_factor_comes_from_the_closest_section(void **state)
{
    (void)state;
    const char *table = "[a]\nnaive.f32 = 4\ndevice = Card 9000\n"
                        "[b]\narchitecture = sm_77\nnaive.f32 = 3\nnaive.f64 = 3\n"
                        "[b]\nvendor = maker inc.\nnaive.f32 = 2\nnaive.f64 = 2\nnaive.c64 = 2\n"
                        "[default]\nnaive.f32 = 1.5\nnaive.c64 = 1.5\nnaive.i8 = 1.5\nretired-recipe.f32 = 7\n"
                        "[others]\ndevice = Card 90\narchitecture = cpu-256-bit\nnaive.f32 = 9\nnaive.i32 = 9\n";
    assert_true(factor_in(table, &card, DTYPE_F32) == 4);
    assert_true(factor_in(table, &card, DTYPE_F64) == 3);
    assert_true(factor_in(table, &card, DTYPE_C64) == 2);
    assert_true(factor_in(table, &card, DTYPE_I8) == 1.5);
    assert_true(factor_in(table, &card, DTYPE_I32) == -1);
    assert_true(factor_in(table, &(struct device_caps){.vector_floats = 8}, DTYPE_F32) == 9);
    assert_true(factor_in(table, &(struct device_caps){.vector_floats = 4}, DTYPE_F32) == 1.5);
}

static void a_table_reads_the_same_however_it_was_saved(void **state)
{
    (void)state;
    char long_comment[600];
    (void)snprintf(long_comment, sizeof long_comment, "; %0500d\nnaive.f32 = 2 ; %060d", 0, 0);
    const char *tables[] = {"\xEF\xBB\xBF[a]\r\ndevice = Card 9000\r\nnaive.f32 = 2\r\n",
                            "  [a]\n  naive.f64=1\n\tnaive.f32=2", "# note\n\nNaive.F32 : 2.0 # note\n",
                            "naive.f32 = 5\nnaive.f32 = 2e0;note", long_comment};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        assert_true(factor_in(tables[i], &card, DTYPE_F32) == 2);
}

static void an_error_names_the_first_bad_line(void **state)
{
    (void)state;
    const char *lines[] = {"naive.f32 = 1,5", "naive.f32 = -1", "naive.f32 = nan", "naive.f32 = 1e99", "naive.f32 =",
                           "naive.f33 = 1",   "naive = 1",      "naive.f32",       "[unclosed"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        char table[100];
        (void)snprintf(table, sizeof table, "[a]\n\n%s\nnaive.f64 = bad too\nand this\n", lines[i]);
        struct error err;
        assert_false(tuning_parse(&(struct tuning){0}, &card, table, &err));
        assert_memory_equal(err.detail, "line 3", 6);
    }
}

static struct measurement measured(enum dtype dtype, double time_ms, enum error_code failure)
{
    return (struct measurement){.recipe = recipe_at(recipe_named("naive", 5)),
                                .gemm = gemm_dense(dtype, dtype, (struct gemm_shape){2, 30, 40, 50}, false, false),
                                .estimate_ms = 1,
                                .time_ms = time_ms,
                                .failure = {.code = failure, .detail = "two\nlines"}};
}

static void a_new_section_replaces_only_its_own_device(void **state)
{
    (void)state;
    char old[] = "; mine\n[a]\ndevice = Card 9000\nnaive.i64 = 6\n [b]\nvendor = Maker Inc.\nnaive.i32 = 7";
    const struct measurement measurements[] = {measured(DTYPE_F32, 4, ERROR_NONE),
                                               measured(DTYPE_F64, 0, ERROR_VERIFICATION_FAILED),
                                               measured(DTYPE_C64, 0, ERROR_OVERLOADED)};
    char *table = NULL;
    size_t size_bytes;
    FILE *out = open_memstream(&table, &size_bytes);
    table_copy_without(out, old, &card);
    table_write(out, &card, measurements, COUNT_OF(measurements));
    assert_int_equal(fclose(out), 0);
    assert_memory_equal(table, "; mine\n", 7);
    assert_true(factor_in(table, &card, DTYPE_F32) == 0.25);
    assert_true(factor_in(table, &card, DTYPE_F64) == 0);
    assert_true(factor_in(table, &card, DTYPE_C64) == -1);
    assert_true(factor_in(table, &card, DTYPE_I64) == -1);
    assert_true(factor_in(table, &card, DTYPE_I32) == 7);
    assert_true(factor_in(table, &(struct device_caps){.name = "Card 8000", .nvidia_capability = 77}, DTYPE_F32) == -1);
    free(table);
}

/* A user's table may name retired recipes, but in a shipped one that is a slip. */
static void shipped_tables_parse_and_name_real_recipes(void **state)
{
    (void)state;
    for (const struct embedded_file *file = embedded_files; file->path; file++) {
        if (!strstr(file->path, "config/tuning/"))
            continue;
        (void)factor_in(file->text, &card, DTYPE_F32);
        for (const char *line = file->text; *line; line += strcspn(line, "\n"), line += *line == '\n') {
            size_t length = strcspn(line, ". [;#\n");
            if (line[length] == '.' && recipe_named(line, length) < 0)
                fail_msg("%s names no recipe: %.*s", file->path, (int)length, line);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_factor_comes_from_the_closest_section),
                                       cmocka_unit_test(a_table_reads_the_same_however_it_was_saved),
                                       cmocka_unit_test(an_error_names_the_first_bad_line),
                                       cmocka_unit_test(a_new_section_replaces_only_its_own_device),
                                       cmocka_unit_test(shipped_tables_parse_and_name_real_recipes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
