/* Appends against kill -9 and a full disk, with readers beside them. KILL_ROUNDS sets the number of kills. */
#include "support/suite.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { WRITER_COUNT = 3, COLUMNS = 256, MOST_ROWS = 23 };
enum { FETCHER = WRITER_COUNT, FILE_READER, SEARCHER, KILLER, THREAD_COUNT };

/* All writers append to one matrix, each its batches 1, 2, 3... */
struct storm {
    const char *folder;
    struct daemon *daemon;
    atomic_int acknowledged[WRITER_COUNT];
    atomic_int reply_count, writers_left;
    int64_t kill_delay_us; /* negative for no kill */
    bool disk_is_full;
};

/* Its length and every element follow from the first two, so that no part or mixture passes for a batch. */
static struct tensor *batch_of(int writer, int number)
{
    struct tensor *rows = tensor_zeros(F32, SHAPE(1 + (number * 7 + writer) % MOST_ROWS, COLUMNS));
    float *elements = (float *)rows->bytes.data;
    for (int64_t i = 0; i < rows->count; i++)
        elements[i] = (float)(i == 0 ? writer : i == 1 ? number : (number + i) % 16);
    return rows;
}

/* Fails unless it is whole batches, with each writer's in order. */
static void count_batches(const struct tensor *matrix, int counts[WRITER_COUNT])
{
    memset(counts, 0, WRITER_COUNT * sizeof *counts);
    for (int64_t at = 0; at < matrix->count;) {
        const float *elements = (const float *)matrix->bytes.data + at;
        int writer = (int)elements[0];
        assert_in_range(writer, 0, WRITER_COUNT - 1);
        struct tensor *batch = batch_of(writer, ++counts[writer]);
        assert_in_range(at += batch->count, 0, matrix->count);
        assert_true(memcmp(elements, batch->bytes.data, batch->bytes.size) == 0);
    }
}

static struct tensor *read_file(const struct storm *storm)
{
    struct bytes file = file_read(text("%s/w.npy", storm->folder));
    return npy_decode(&file);
}

static bool write_once(struct storm *storm, int writer)
{
    struct reply reply = CALL(storm->daemon, .path = "/v1/matrices/w/rows", .may_fail = true,
                              .body = npy_encode(batch_of(writer, storm->acknowledged[writer] + 1)));
    if (reply.status < 200 || (reply.status == 507 && storm->disk_is_full))
        return false;
    expect_status(reply, 200);
    storm->acknowledged[writer]++;
    storm->reply_count++;
    return true;
}

/* A reader sees all that was acknowledged before it began. */
static void read_once(struct storm *storm, int role)
{
    int least[WRITER_COUNT], counts[WRITER_COUNT];
    for (int writer = 0; writer < WRITER_COUNT; writer++)
        least[writer] = storm->acknowledged[writer];
    struct reply reply = {0};
    if (role == FETCHER && (reply = CALL(storm->daemon, .path = "/v1/matrices/w", .may_fail = true)).status == 0)
        return;
    count_batches(role == FETCHER ? reply_tensor(reply) : read_file(storm), counts);
    for (int writer = 0; writer < WRITER_COUNT; writer++)
        assert_true(counts[writer] >= least[writer]);
}

/* The second column holds each batch's number, so its largest value is at least that of the latest. */
static void search_once(struct storm *storm)
{
    int latest = storm->acknowledged[0];
    struct tensor *query = tensor_zeros(F32, SHAPE(COLUMNS));
    tensor_set(query, 1, 1);
    struct reply found =
        CALL(storm->daemon, .path = "/v1/search?b=w&top_k=1&format=json", .body = npy_encode(query), .may_fail = true);
    if (found.status == 0 || latest == 0)
        return;
    /* The kernel cache is on the same disk, so a search that has to compile is refused too. */
    if (found.status == 507 && storm->disk_is_full) {
        expect_error(found, 507, "store_full", "cache_dir");
        return;
    }
    double score = reply_number(expect_status(found, 200), "data.0"), row = reply_number(found, "indices.0");
    assert_true(score >= latest);
    struct reply fetched =
        CALL(storm->daemon, .path = text("/v1/matrices/w?rows=%.0f:%.0f", row, row + 1), .may_fail = true);
    assert_true(fetched.status == 0 || tensor_get(reply_tensor(fetched), 1) == score);
}

static void play(void *context, int role)
{
    struct storm *storm = context;
    void *mark = arena_mark();
    if (role < WRITER_COUNT) {
        while (write_once(storm, role))
            arena_release(mark);
        storm->writers_left--;
    } else if (role != KILLER) {
        for (; storm->writers_left > 0; arena_release(mark))
            role == SEARCHER ? search_once(storm) : read_once(storm, role);
    } else if (storm->kill_delay_us >= 0) {
        WAIT_UNTIL(storm->reply_count >= WRITER_COUNT);
        usleep(storm->kill_delay_us);
        kill(storm->daemon->pid, SIGKILL);
    }
}

static void run_storm(struct storm *storm, int64_t kill_delay_us)
{
    storm->reply_count = 0;
    storm->writers_left = WRITER_COUNT;
    storm->kill_delay_us = kill_delay_us;
    run_threads(THREAD_COUNT, play, storm);
}

/* After a kill, each writer's batch that was under way may have landed too. */
static void expect_acknowledged(struct storm *storm, int slack)
{
    int counts[WRITER_COUNT];
    struct tensor *matrix = reply_tensor(http_get(storm->daemon, "/v1/matrices/w"));
    expect_same_tensor(read_file(storm), matrix);
    count_batches(matrix, counts);
    for (int writer = 0; writer < WRITER_COUNT; writer++) {
        assert_in_range(counts[writer], storm->acknowledged[writer], storm->acknowledged[writer] + slack);
        storm->acknowledged[writer] = counts[writer];
    }
    search_once(storm);
}

static const char *folder_with_no_rows(void)
{
    const char *folder = temp_folder();
    file_write(text("%s/w.npy", folder), npy_encode(tensor_zeros(F32, SHAPE(0, COLUMNS))));
    return folder;
}

TEST(kill_9_during_appends_keeps_whole_requests)
{
    uint64_t seed = 4;
    const char *setting = getenv("KILL_ROUNDS");
    struct storm storm = {.folder = folder_with_no_rows()};
    for (int rounds_left = setting ? atoi(setting) : 5; rounds_left >= 0; rounds_left--) {
        void *mark = arena_mark();
        storm.daemon = DAEMON(.flags = LIST("--data-dir", storm.folder));
        expect_acknowledged(&storm, 1);
        if (rounds_left > 0) {
            run_storm(&storm, random_between(&seed, 0, 30000));
            assert_int_equal(daemon_wait_exit(storm.daemon), 128 + SIGKILL);
        }
        arena_release(mark);
    }
}

/* A limit on file size stands in for the disk. It falls inside a row, so each refused append is written in part. */
TEST(a_full_disk_refuses_whole_appends)
{
    struct storm storm = {.folder = folder_with_no_rows()};
    storm.daemon = DAEMON(.flags = LIST("--data-dir", storm.folder));
    struct rlimit limit = {2 << 20, RLIM_INFINITY};
    assert_int_equal(prlimit(storm.daemon->pid, RLIMIT_FSIZE, &limit, NULL), 0);
    storm.disk_is_full = true;
    run_storm(&storm, -1);
    expect_acknowledged(&storm, 0);
    struct bytes file = file_read(text("%s/w.npy", storm.folder));
    assert_true(npy_decode(&file)->bytes.size > limit.rlim_cur / 2);
    assert_int_equal(file.size, 0);

    limit.rlim_cur = RLIM_INFINITY;
    assert_int_equal(prlimit(storm.daemon->pid, RLIMIT_FSIZE, &limit, NULL), 0);
    storm.disk_is_full = false;
    for (int writer = WRITER_COUNT - 1; writer >= 0; writer--)
        assert_true(write_once(&storm, writer));
    expect_acknowledged(&storm, 0);
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(kill_9_during_appends_keeps_whole_requests),
                     cmocka_unit_test(a_full_disk_refuses_whole_appends));
}
