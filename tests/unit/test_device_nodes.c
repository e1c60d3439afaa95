/* The device nodes in `matmuld --check`, on files that stand for them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tune/checkup.h"

enum { NOBODY = 65534, REPORT_BYTES = 2048 };

/* Root may open anything, so it looks as another user. */
static void report_on(const char *folder, char report[REPORT_BYTES])
{
    uid_t user = geteuid();
    FILE *out = fmemopen(report, REPORT_BYTES, "w");
    assert_int_equal(seteuid(user ? user : NOBODY), 0);
    checkup_print_nodes(out, folder);
    assert_int_equal(seteuid(user), 0);
    fclose(out);
}

static void nodes_are_listed_with_their_permissions(void **state)
{
    (void)state;
    char path[] = "/tmp/matmuld-nodes-XXXXXX", without[REPORT_BYTES], with[REPORT_BYTES];
    assert_int_equal(chmod(mkdtemp(path), 0755), 0);
    report_on(path, without);
    int folder = open(path, O_RDONLY | O_CLOEXEC);
    const char *const names[] = {"nvidia0", "kfd", "tty0"};
    umask(0);
    for (int i = 0; i < 3; i++)
        close(openat(folder, names[i], O_CREAT | O_CLOEXEC, i == 0 ? 0666 : 0440));
    report_on(path, with);
    for (int i = 0; i < 3; i++)
        unlinkat(folder, names[i], 0);
    close(folder);
    rmdir(path);

    assert_non_null(strstr(without, "none: "));
    char *rest = strchr(with, '\n') + 1;
    const char *open_node = strsep(&rest, "\n"), *closed_node = strsep(&rest, "\n");
    assert_true(strstr(open_node, "/nvidia0, mode 0666, owner ") && strstr(open_node, "can be read and written"));
    assert_true(strstr(closed_node, "/kfd, mode 0440, owner ") && strstr(closed_node, "CLOSED: Permission denied"));
    assert_string_equal(rest, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(nodes_are_listed_with_their_permissions)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
