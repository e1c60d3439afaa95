/* data_dir: what survives restarts, damage, a full disk and kill -9. KILL_ROUNDS sets the number of kills. */
#include "support/suite.h"

#include <linux/capability.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct daemon *start_on(const char *folder)
{
    return DAEMON(.flags = LIST("--data-dir", folder));
}

static struct reply put(const struct daemon *daemon, const char *name, const struct tensor *matrix)
{
    return http_put(daemon, text("/v1/matrices/%s", name), npy_encode(matrix));
}

static struct reply get(const struct daemon *daemon, const char *name)
{
    return http_get(daemon, text("/v1/matrices/%s", name));
}

static void expect_no_hidden_files(const char *folder)
{
    assert_null(files_matching(text("%s/.[!.]*", folder))[0]);
}

TEST(lasting_matrices_survive_a_restart)
{
    uint64_t seed = 1;
    const char *folder = text("%s/made-at-start", temp_folder());
    struct daemon *daemon = start_on(folder);
    struct tensor *matrices[TYPE_COUNT];
    for (int type = 0; type < TYPE_COUNT; type++) {
        matrices[type] = tensor_random(type, SHAPE(3, type, 5), &seed);
        expect_status(put(daemon, types[type].name, matrices[type]), 201);
    }
    expect_status(http_post(daemon, "/v1/matmul?store=product&dtype=f32", json("{'a': [[2, 3]], 'b': [4, 5]}")), 200);
    expect_status(put(daemon, "deleted", matrices[F32]), 201);
    expect_status(http_delete(daemon, "/v1/matrices/deleted"), 204);
    expect_status(put(daemon, "temporary", matrices[F32]), 201);
    expect_status(put(daemon, "temporary?ttl_s=600", matrices[F64]), 200);
    daemon_stop(daemon);

    daemon = start_on(folder);
    for (int type = 0; type < TYPE_COUNT; type++) {
        struct bytes file = file_read(text("%s/%s.npy", folder, types[type].name));
        expect_same_tensor(npy_decode(&file), matrices[type]);
        expect_same_tensor(reply_tensor(get(daemon, types[type].name)), matrices[type]);
    }
    expect_field(http_post(daemon, "/v1/matmul?a=product&b=product", bytes_of("")), "data", "529");
    expect_error(get(daemon, "deleted"), 404, "not_found", "deleted");
    expect_error(get(daemon, "temporary"), 404, "not_found", "temporary");
}

TEST(files_put_there_beforehand_are_served)
{
    const char *folder = temp_folder();
    file_write(text("%s/columns.npy", folder),
               npy_assemble(2, "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3)}\n",
                            bytes_copy("\0\1\0\4\0\2\0\5\0\3\xff\xfa", 12)));
    file_write(text("%s/mask.npy", folder),
               npy_assemble(1, "{'descr': '|b1', 'fortran_order': False, 'shape': (2,)}\n", bytes_copy("\1\0", 2)));
    struct daemon *daemon = start_on(folder);
    struct reply columns = expect_field(get(daemon, "columns?format=json"), "data", "[[1,2,3],[4,5,-6]]");
    assert_string_equal(reply_string(columns, "dtype"), "i64");
    expect_field(get(daemon, "mask?format=json"), "data", "[1,0]");
}

TEST(damaged_files_are_skipped_and_logged)
{
    uint64_t seed = 2;
    const char *folder = temp_folder();
    struct tensor *matrix = tensor_random(F32, SHAPE(9, 7), &seed);
    struct bytes whole = npy_encode(matrix);
    const struct part damaged[] = {
        {"empty.npy", bytes_of("")},
        {"half_header.npy", bytes_copy(whole.data, 40)},
        {"short.npy", bytes_copy(whole.data, whole.size - 1)},
        {"text.npy", bytes_of("1,2,3\n4,5,6\n7,8,9\n")},
        {"vast.npy",
         npy_assemble(1, "{'descr': '<f8', 'fortran_order': False, 'shape': (1099511627776,)}\n", bytes_of(""))},
        {"2 words.npy", whole},
        {"LOUD.NPY", whole},
        {"archive.npz", bytes_of("PK\3\4")},
        {"model.safetensors", bytes_of("\2\1")},
    };
    for (size_t i = 0; i < COUNT_OF(damaged); i++)
        file_write(text("%s/%s", folder, damaged[i].name), damaged[i].contents);
    file_write(text("%s/whole.npy", folder), whole);
    file_write(text("%s/.matmuld-partial.whole", folder), bytes_copy(whole.data, 200));
    assert_int_equal(mkfifo(text("%s/pipe.npy", folder), 0600), 0);
    assert_int_equal(mkdir(text("%s/layers", folder), 0700), 0);

    struct daemon *daemon = start_on(folder);
    expect_text(daemon_log(daemon), "skipped layers");
    for (size_t i = 0; i < COUNT_OF(damaged); i++) {
        expect_text(daemon_log(daemon), text("skipped %s", damaged[i].name));
        assert_int_equal(file_read(text("%s/%s", folder, damaged[i].name)).size, damaged[i].contents.size);
    }
    assert_int_equal(cJSON_GetArraySize(reply_field(http_get(daemon, "/v1/matrices"), "matrices")), 1);
    expect_same_tensor(reply_tensor(get(daemon, "whole")), matrix);
    expect_no_hidden_files(folder);
    expect_status(put(daemon, "short", matrix), 201);
}

TEST(a_file_too_large_to_store_is_refused_from_its_header)
{
    const char *folder = temp_folder();
    struct bytes header =
        npy_assemble(1, "{'descr': '|b1', 'fortran_order': False, 'shape': (200000000,)}\n", bytes_of(""));
    assert_int_equal(truncate(file_write(text("%s/a.npy", folder), header), (off_t)header.size + 200000000), 0);
    file_write(text("%s/later.npy", folder), npy_encode(tensor_zeros(F32, SHAPE(2))));
    struct daemon *daemon =
        daemon_spawn((struct daemon_options){.flags = LIST("--data-dir", folder, "--store-memory", "100M")});
    assert_int_equal(daemon_wait_exit(daemon), 1);
    expect_text(daemon_log(daemon),
                "its bool of shape (200000000,) is held as i64, and 'a' needs 1600000000 more bytes");
    assert_null(strstr(daemon_log(daemon), "skipped"));
    struct rusage usage;
    assert_int_equal(getrusage(RUSAGE_CHILDREN, &usage), 0);
    assert_in_range(usage.ru_maxrss, 0, 1500000);
}

/* A limit on file size stands in for the disk, since making a small file system needs privileges. */
TEST(a_full_disk_keeps_the_old_version)
{
    uint64_t seed = 3;
    const char *folder = temp_folder();
    struct daemon *daemon = start_on(folder);
    struct tensor *old = tensor_random(F32, SHAPE(5, 3), &seed);
    struct tensor *large = tensor_zeros(F32, SHAPE(2048, 1025));
    expect_status(put(daemon, "w", old), 201);
    assert_int_equal(prlimit(daemon->pid, RLIMIT_FSIZE, &(struct rlimit){8 << 20, 8 << 20}, NULL), 0);
    expect_error(put(daemon, "w", large), 507, "store_full", "'w'");
    expect_error(put(daemon, "other", large), 507, "store_full", "'other'");
    expect_status(put(daemon, "in_memory?ttl_s=600", large), 201);
    expect_same_tensor(reply_tensor(get(daemon, "w")), old);
    expect_status(get(daemon, "other"), 404);
    expect_no_hidden_files(folder);
    daemon_stop(daemon);
    expect_same_tensor(reply_tensor(get(start_on(folder), "w")), old);
}

TEST(a_second_daemon_is_refused)
{
    const char *folder = temp_folder();
    struct daemon *first = start_on(folder);
    struct daemon *second = daemon_spawn((struct daemon_options){.flags = LIST("--data-dir", folder)});
    assert_int_equal(daemon_wait_exit(second), 1);
    expect_text(daemon_log(second), "in use by another matmuld");
    expect_status(put(first, "w", tensor_zeros(F32, SHAPE(2))), 201);
}

enum { WRITER_COUNT = 4 };

/* Each writer stores versions 1, 2, 3... under its own name. Two are the operator's, and two are callers with a name
 * that the operator has too. */
struct storm {
    struct daemon *daemon;
    int64_t acknowledged[WRITER_COUNT];
    atomic_int reply_count;
    int64_t kill_delay_us;
};

static struct call call_of_writer(int index, const char *method)
{
    static const char *const headers[WRITER_COUNT][2] = {[2] = {"Matmul-Caller: search"}, [3] = {"Matmul-Caller: ads"}};
    return (struct call){
        .method = method, .path = index == 1 ? "/v1/matrices/v" : "/v1/matrices/w", .headers = headers[index]};
}

/* Its length and every byte follow from the writer and the version, so that no mixture of two versions passes for one.
 */
static struct tensor *version_of(int writer, int64_t version)
{
    struct tensor *matrix = tensor_zeros(I64, SHAPE(1 + version * 7919 % 200000));
    for (int64_t i = 0; i < matrix->count; i++)
        ((int64_t *)matrix->bytes.data)[i] = version * (i + 1) + writer * i;
    return matrix;
}

static void write_or_kill(void *context, int index)
{
    struct storm *storm = context;
    if (index == WRITER_COUNT) {
        WAIT_UNTIL(storm->reply_count >= WRITER_COUNT);
        usleep(storm->kill_delay_us);
        kill(storm->daemon->pid, SIGKILL);
        return;
    }
    for (bool is_alive = true; is_alive;) {
        void *mark = arena_mark();
        struct call call = call_of_writer(index, "PUT");
        call.body = npy_encode(version_of(index, storm->acknowledged[index] + 1));
        call.may_fail = true;
        struct reply reply = http_call(storm->daemon, call);
        is_alive = reply.status >= 200;
        if (is_alive) {
            expect_status(reply, storm->acknowledged[index]++ ? 200 : 201);
            storm->reply_count++;
        }
        arena_release(mark);
    }
}

/* The write that was under way may have landed too. */
static void expect_whole_versions(struct storm *storm)
{
    for (int index = 0; index < WRITER_COUNT; index++) {
        struct reply reply = http_call(storm->daemon, call_of_writer(index, "GET"));
        if (reply.status == 404 && storm->acknowledged[index] == 0)
            continue;
        struct tensor *matrix = reply_tensor(reply);
        int64_t version = (int64_t)tensor_get(matrix, 0);
        assert_in_range(version, storm->acknowledged[index], storm->acknowledged[index] + 1);
        expect_same_tensor(matrix, version_of(index, version));
        storm->acknowledged[index] = version;
    }
    assert_null(strstr(daemon_log(storm->daemon), "skipped"));
}

TEST(kill_9_during_writes_tears_nothing)
{
    uint64_t seed = 4;
    const char *folder = temp_folder();
    const char *setting = getenv("KILL_ROUNDS");
    struct storm storm = {0};
    for (int rounds_left = setting ? atoi(setting) : 5; rounds_left >= 0; rounds_left--) {
        void *mark = arena_mark();
        storm.daemon = daemon_spawn((struct daemon_options){.flags = LIST("--data-dir", folder)});
        daemon_wait_listening(storm.daemon);
        expect_whole_versions(&storm);
        expect_no_hidden_files(folder);
        expect_no_hidden_files(text("%s/callers/*", folder));
        if (rounds_left > 0) {
            storm.reply_count = 0;
            storm.kill_delay_us = random_between(&seed, 0, 30000);
            run_threads(WRITER_COUNT + 1, write_or_kill, &storm);
            assert_int_equal(daemon_wait_exit(storm.daemon), 128 + SIGKILL);
        }
        arena_release(mark);
    }
}

static void make_writable(void *folder)
{
    chmod(folder, 0700);
}

/* A program that root starts gets the bounding set, and the inheritable one, which some containers fill. */
static bool withhold_capability(int capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, sets) != 0)
        return false;
    sets[CAP_TO_INDEX(capability)].inheritable &= ~CAP_TO_MASK(capability);
    return syscall(SYS_capset, &header, sets) == 0 && prctl(PR_CAPBSET_DROP, capability) == 0;
}

/* Runs last: the programs that root starts from here on are bound by file modes. */
TEST(a_read_only_folder_is_shared)
{
    skip_unless(geteuid() != 0 || withhold_capability(CAP_DAC_OVERRIDE), "a user whom file modes bind");
    uint64_t seed = 5;
    char *folder = temp_folder();
    struct tensor *matrix = tensor_random(F32, SHAPE(4, 6), &seed);
    file_write(text("%s/w.npy", folder), npy_encode(matrix));
    assert_int_equal(chmod(arena_adopt(folder, make_writable), 0500), 0);
    struct daemon *daemons[] = {start_on(folder), start_on(folder)};
    for (size_t i = 0; i < COUNT_OF(daemons); i++) {
        expect_error(put(daemons[i], "v", matrix), 403, "forbidden", "read-only");
        expect_error(put(daemons[i], "w?ttl_s=60", matrix), 403, "forbidden", "read-only");
        expect_error(http_delete(daemons[i], "/v1/matrices/w"), 403, "forbidden", "read-only");
        expect_status(put(daemons[i], "v?ttl_s=60", matrix), 201);
        expect_same_tensor(reply_tensor(get(daemons[i], "w")), matrix);
    }
}

int main(void)
{
    return RUN_TESTS(
        cmocka_unit_test(lasting_matrices_survive_a_restart), cmocka_unit_test(files_put_there_beforehand_are_served),
        cmocka_unit_test(damaged_files_are_skipped_and_logged),
        cmocka_unit_test(a_file_too_large_to_store_is_refused_from_its_header),
        cmocka_unit_test(a_full_disk_keeps_the_old_version), cmocka_unit_test(a_second_daemon_is_refused),
        cmocka_unit_test(kill_9_during_writes_tears_nothing), cmocka_unit_test(a_read_only_folder_is_shared));
}
