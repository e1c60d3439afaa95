/* Overwrites against kill -9 and a full disk, and their journal. KILL_ROUNDS sets the number of kills. */
#include "support/suite.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WRITER_COUNT = 3, OWN_ROWS = 400, COLUMNS = 64, KILLER = WRITER_COUNT };

/* Each writer fills every third row with the number of its write, so that a write is many calls to the disk. */
struct storm {
    const char *folder;
    struct daemon *daemon;
    atomic_int acknowledged[WRITER_COUNT], reply_count;
    int64_t kill_delay_us;
};

static struct reply write_next(struct storm *storm, int writer)
{
    char at[OWN_ROWS * 5 + 1], *end = at;
    for (int row = 0; row < OWN_ROWS; row++)
        end += snprintf(end, 6, ",%d", row * WRITER_COUNT + writer);
    struct tensor *rows = tensor_filled(F32, SHAPE(OWN_ROWS, COLUMNS), storm->acknowledged[writer] + 1);
    struct reply reply =
        CALL(storm->daemon, "PUT", text("/v1/matrices/w/rows?at=%s", at + 1), npy_encode(rows), .may_fail = true);
    storm->acknowledged[writer] += reply.status == 200;
    storm->reply_count++;
    return reply;
}

/* Kills soon after a journal appears, which is when a write can be torn. */
static void play(void *context, int role)
{
    struct storm *storm = context;
    if (role == KILLER) {
        const char *journal = text("%s/.matmuld-journal.w", storm->folder);
        WAIT_UNTIL(storm->reply_count >= WRITER_COUNT);
        for (double began_ms = now_ms(); access(journal, F_OK) != 0 && now_ms() - began_ms < 1000;)
            usleep(20);
        usleep(storm->kill_delay_us);
        kill(storm->daemon->pid, SIGKILL);
        return;
    }
    struct reply reply;
    for (void *mark = arena_mark(); (reply = write_next(storm, role)).status >= 200; arena_release(mark))
        expect_status(reply, 200);
}

static struct tensor *read_file(const char *folder)
{
    struct bytes file = file_read(text("%s/w.npy", folder));
    return npy_decode(&file);
}

/* After a kill, each writer's write that was under way may have landed too. */
static void expect_acknowledged(struct storm *storm, int slack)
{
    struct tensor *matrix = reply_tensor(http_get(storm->daemon, "/v1/matrices/w"));
    expect_same_tensor(read_file(storm->folder), matrix);
    const float *elements = (const float *)matrix->bytes.data;
    for (int64_t writer = 0; writer < WRITER_COUNT; writer++) {
        int found = (int)elements[writer * COLUMNS];
        assert_in_range(found, storm->acknowledged[writer], storm->acknowledged[writer] + slack);
        storm->acknowledged[writer] = found;
    }
    for (int64_t i = 0; i < matrix->count; i++)
        assert_int_equal(elements[i], storm->acknowledged[i / COLUMNS % WRITER_COUNT]);
    assert_int_not_equal(access(text("%s/.matmuld-journal.w", storm->folder), F_OK), 0);
}

static const char *folder_with_zeros(void)
{
    const char *folder = temp_folder();
    file_write(text("%s/w.npy", folder),
               npy_encode(tensor_zeros(F32, SHAPE((int64_t)WRITER_COUNT * OWN_ROWS, COLUMNS))));
    return folder;
}

TEST(kill_9_during_overwrites_keeps_whole_requests)
{
    uint64_t seed = 4;
    const char *setting = getenv("KILL_ROUNDS");
    struct storm storm = {.folder = folder_with_zeros()};
    int undone_count = 0;
    for (int rounds_left = setting ? atoi(setting) : 5; rounds_left >= 0; rounds_left--) {
        void *mark = arena_mark();
        storm.daemon = DAEMON(.flags = LIST("--data-dir", storm.folder));
        expect_acknowledged(&storm, 1);
        undone_count += strstr(daemon_log(storm.daemon), "undid an overwrite") != NULL;
        if (rounds_left > 0) {
            storm.reply_count = 0;
            storm.kill_delay_us = random_between(&seed, 0, 1500);
            run_threads(WRITER_COUNT + 1, play, &storm);
            assert_int_equal(daemon_wait_exit(storm.daemon), 128 + SIGKILL);
        }
        arena_release(mark);
    }
    print_message("%d of the kills tore a write\n", undone_count);
}

/* A limit on file size stands in for the disk. The first cuts the journal short, and the second the rows themselves. */
TEST(a_full_disk_refuses_whole_overwrites)
{
    static const rlim_t limits[] = {100001, 250001, RLIM_INFINITY};
    struct storm storm = {.folder = folder_with_zeros()};
    storm.daemon = DAEMON(.flags = LIST("--data-dir", storm.folder));
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        assert_int_equal(prlimit(storm.daemon->pid, RLIMIT_FSIZE, &(struct rlimit){limits[i], RLIM_INFINITY}, NULL), 0);
        expect_status(write_next(&storm, 1), limits[i] == RLIM_INFINITY ? 200 : 507);
        expect_acknowledged(&storm, 0);
    }
}

/* Or zero, where the kernel does not count. */
static int64_t written_bytes(const struct daemon *daemon)
{
    const char *path = text("/proc/%d/io", daemon->pid);
    return access(path, R_OK) == 0 ? atoll(strstr(file_read(path).data, "wchar:") + strlen("wchar:")) : 0;
}

TEST(an_overwrite_costs_the_disk_and_memory_only_its_rows)
{
    const char *folder = temp_folder();
    file_write(text("%s/w.npy", folder), npy_encode(tensor_zeros(F32, SHAPE(64 << 10, 256))));
    struct daemon *daemon = DAEMON(.flags = LIST("--data-dir", folder));
    int64_t bytes_before = written_bytes(daemon), peak_before = daemon_process_bytes(daemon, "VmHWM");
    for (int i = 0; i < 20; i++)
        expect_status(
            http_put(daemon, text("/v1/matrices/w/rows?at=%d", i * 999), npy_encode(tensor_filled(F32, SHAPE(256), 1))),
            200);
    assert_in_range(written_bytes(daemon) - bytes_before, 0, 20 * 8192);
    assert_in_range(daemon_process_bytes(daemon, "VmHWM") - peak_before, 0, 32 << 20);
}

/* Spelled out as docs/storage.md gives it: elements 0 and 2 of an i8 vector go from 1 and 3 to 7 and 9. */
static const char JOURNAL[] = "matmuld journal\0"
                              "\2\0\0\0\0\0\0\0"
                              "\0\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0"
                              "\2\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0"
                              "\1\3\7\11";

static void write_vector(const char *folder, const char *name, const char *elements, size_t journal_bytes)
{
    file_write(text("%s/%s.npy", folder, name),
               npy_assemble(1, text("%-117s\n", "{'descr': '|i1', 'fortran_order': False, 'shape': (3,), }"),
                            bytes_copy(elements, 3)));
    if (journal_bytes > 0)
        file_write(text("%s/.matmuld-journal.%s", folder, name), bytes_copy(JOURNAL, journal_bytes));
}

TEST(a_journal_undoes_only_a_write_that_is_half_done)
{
    static const char *const cases[][3] = {{"before", "\1\2\3", "[1,2,3]"},
                                           {"after", "\7\2\11", "[7,2,9]"},
                                           {"w", "\7\2\3", "[1,2,3]"},
                                           {"restored", "\7\2\5", "[7,2,5]"}};
    const char *folder = temp_folder(), *callers = text("%s/callers", folder), *own = text("%s/ann", callers);
    assert_true(mkdir(callers, 0700) == 0 && mkdir(own, 0700) == 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        write_vector(folder, cases[i][0], cases[i][1], sizeof JOURNAL - 1);
    write_vector(own, "w", "\1\2\11", sizeof JOURNAL - 1);
    write_vector(folder, "plain", "\7\2\3", 0);
    write_vector(folder, "damaged", "\7\2\3", sizeof JOURNAL - 2);
    struct daemon *daemon = DAEMON(.flags = LIST("--data-dir", folder));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect_field(http_get(daemon, text("/v1/matrices/%s?format=json", cases[i][0])), "data", cases[i][2]);
        assert_int_not_equal(access(text("%s/.matmuld-journal.%s", folder, cases[i][0]), F_OK), 0);
    }
    assert_memory_equal(read_file(folder)->bytes.data, "\1\2\3", 3);
    assert_memory_equal(read_file(own)->bytes.data, "\1\2\3", 3);
    expect_field(http_get(daemon, "/v1/matrices/plain?format=json"), "data", "[7,2,3]");
    expect_status(http_put(daemon, "/v1/matrices/w/rows?at=1", json("4")), 200);

    expect_text(daemon_log(daemon), ".matmuld-journal.damaged cannot undo that");
    expect_status(http_get(daemon, "/v1/matrices/damaged"), 404);
    expect_status(http_put(daemon, "/v1/matrices/damaged", json("[1]")), 201);
    assert_int_equal(access(text("%s/damaged.npy.aside-1", folder), F_OK), 0);
    assert_int_not_equal(access(text("%s/.matmuld-journal.damaged", folder), F_OK), 0);
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(kill_9_during_overwrites_keeps_whole_requests),
                     cmocka_unit_test(a_full_disk_refuses_whole_overwrites),
                     cmocka_unit_test(an_overwrite_costs_the_disk_and_memory_only_its_rows),
                     cmocka_unit_test(a_journal_undoes_only_a_write_that_is_half_done));
}
