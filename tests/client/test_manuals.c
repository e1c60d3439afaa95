/* The man pages against the programs' own help. */
#include <ctype.h>

#include "client/shell.h"

static char *printed_by(const char *command)
{
    struct outcome outcome = shell_run((struct shell){.folder = ".", .url = "unix:unused"}, command);
    assert_string_equal(outcome.err, "");
    assert_int_equal(outcome.status, 0);
    return outcome.out.data;
}

/* Any warning of groff's fails the test. */
static char *page_text(const char *name)
{
    return printed_by(text("groff -man -ww -Tascii -P-cbou -rLL=1000n docs/man/%s | tr -s ' \\n' ' '", name));
}

static char *next_flag(const char **at)
{
    const char *flag = strstr(*at, "--");
    if (!flag)
        return NULL;
    *at = flag + strspn(flag, "-abcdefghijklmnopqrstuvwxyz");
    return text("%.*s", (int)(*at - flag), flag);
}

static bool has_flag(const char *whole, const char *wanted)
{
    for (const char *flag; (flag = next_flag(&whole));)
        if (strcmp(flag, wanted) == 0)
            return true;
    return false;
}

static void expect_flags_within(const char *source, const char *target, const char *target_name)
{
    assert_true(has_flag(source, "--version"));
    for (const char *flag; (flag = next_flag(&source));)
        if (islower(flag[2]) && !has_flag(target, flag))
            fail_with("%s lacks %s", target_name, flag);
}

static void expect_same_flags(const char *program, const char *page_name)
{
    const char *help = printed_by(text("%s --help", program)), *page = page_text(page_name);
    expect_flags_within(help, page, page_name);
    expect_flags_within(page, help, "the help");
    expect_text(page, "@VERSION@");
}

TEST(each_page_has_its_programs_flags_and_no_others)
{
    expect_same_flags("matmul", "matmul.1");
    expect_same_flags("matmuld", "matmuld.8");
}

TEST(the_daemons_page_gives_each_meaning_and_default)
{
    const char *page = page_text("matmuld.8");
    char *entries = printed_by("matmuld --help | sed -n '/^  -/{N; s/\\n */ /; s/^ *//; p}'");
    expect_text(entries, "--max-body SIZE the largest");
    for (const char *entry; (entry = strsep(&entries, "\n"));)
        if (!strstr(page, entry))
            fail_with("matmuld.8 should say: %s", entry);
}

/* test_command runs those of the help. */
TEST(the_commands_page_has_the_helps_examples)
{
    const char *examples = printed_by("matmul --help | sed -n '/^Examples/,/^$/s/^  //p' | tr '\\n' ' '");
    expect_text(page_text("matmul.1"), text("EXAMPLES %sSEE ALSO", examples));
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(each_page_has_its_programs_flags_and_no_others),
                     cmocka_unit_test(the_daemons_page_gives_each_meaning_and_default),
                     cmocka_unit_test(the_commands_page_has_the_helps_examples));
}
