/* data_dir is shared with its operator: files that the daemon has not loaded, and who may read those that it writes. */
#include "support/suite.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATH "/v1/matrices/w"
#define ROW "[[1, 2, 3]]"
#define STORE_TWO                                                                                                      \
    "{'inputs': {'x': [[2]]}, 'steps': [{'op': 'matmul', 'a': 'x', 'b': 'x', 'store': 'v'}, {'op': 'matmul', 'a': "    \
    "'x', 'b': 'x', 'store': 'w'}]}"

enum origin { CUT_SHORT, ADDED, REWRITTEN, CHANGED_IN_PLACE, ORIGIN_COUNT };

struct scene {
    struct daemon *daemon;
    const char *folder, *file;
    struct bytes contents; /* which the daemon does not hold */
};

static struct daemon *start_on(const char *folder)
{
    return DAEMON(.flags = LIST("--data-dir", folder));
}

static struct scene scene_with(enum origin origin)
{
    uint64_t seed = 1 + origin;
    struct scene scene = {.folder = temp_folder(), .contents = npy_encode(tensor_random(F64, SHAPE(100, 3), &seed))};
    scene.file = text("%s/w.npy", scene.folder);
    if (origin == CUT_SHORT) {
        scene.contents.size -= 32;
        file_write(scene.file, scene.contents);
    } else if (origin == CHANGED_IN_PLACE) {
        file_write(scene.file, npy_encode(tensor_random(F64, SHAPE(100, 3), &seed)));
        /* Only the time will differ, and some file systems count it in seconds. */
        assert_int_equal(utimensat(AT_FDCWD, scene.file, (struct timespec[]){{.tv_sec = 1}, {.tv_sec = 1}}, 0), 0);
    }
    scene.daemon = start_on(scene.folder);
    if (origin == REWRITTEN)
        expect_status(http_put(scene.daemon, PATH, json(ROW)), 201);
    if (origin != CUT_SHORT)
        file_write(scene.file, scene.contents);
    return scene;
}

static void expect_contents(const char *file, struct bytes contents)
{
    struct bytes found = file_read(file);
    assert_int_equal(found.size, contents.size);
    assert_memory_equal(found.data, contents.data, contents.size);
}

TEST(appends_and_conditional_writes_leave_a_foreign_file_alone)
{
    for (enum origin origin = 0; origin < ORIGIN_COUNT; origin++) {
        struct scene scene = scene_with(origin);
        bool is_held = origin >= REWRITTEN;
        const char *const *condition = LIST(is_held ? "If-Match: *" : "If-None-Match: *");
        expect_error(http_post(scene.daemon, PATH "/rows", json(ROW)), 409, "conflict", "w.npy");
        expect_error(CALL(scene.daemon, .method = "PUT", .path = PATH, .body = json(ROW), .headers = condition), 409,
                     "conflict", is_held ? "changed" : "not loaded");
        expect_status(CALL(scene.daemon, .method = "DELETE", .path = PATH, .headers = condition), is_held ? 409 : 404);
        expect_status(http_get(scene.daemon, PATH), is_held ? 200 : 404);
        expect_contents(scene.file, scene.contents);
        assert_null(files_matching(text("%s/.[!.]*", scene.folder))[0]);
        assert_null(files_matching(text("%s/*", scene.folder))[1]);
        daemon_stop(scene.daemon);
    }
}

TEST(other_writes_move_a_foreign_file_aside)
{
    const struct call writes[] = {
        {.method = "PUT", .path = PATH, .body = json(ROW)},
        {.path = "/v1/matmul?store=w", .body = json("{'a': [[2]], 'b': [[3]]}")},
        {.path = "/v1/steps", .body = json(STORE_TWO)},
        {.method = "PUT", .path = PATH "?ttl_s=60", .body = json(ROW)},
        {.method = "DELETE", .path = PATH},
    };
    for (enum origin origin = 0; origin < ORIGIN_COUNT; origin++) {
        struct scene scene = scene_with(origin);
        for (size_t i = 0; i < COUNT_OF(writes); i++) {
            assert_in_range(http_call(scene.daemon, writes[i]).status, 200, 204);
            expect_contents(text("%s.aside-%zu", scene.file, i + 1), scene.contents);
            expect_status(http_put(scene.daemon, PATH, json(ROW)), i + 1 < COUNT_OF(writes) ? 200 : 201);
            expect_field(http_post(scene.daemon, PATH "/rows", json(ROW)), "first_row", "1");
            assert_null(files_matching(text("%s.aside-%zu", scene.file, i + 2))[0]);
            file_write(scene.file, scene.contents);
        }
        daemon_wait_log(scene.daemon, "moved w.npy in data_dir to w.npy.aside-1");
        daemon_stop(scene.daemon);
    }
}

TEST(a_temporary_does_not_make_a_foreign_file_the_daemons)
{
    struct scene scene = scene_with(ADDED);
    expect_status(http_put(scene.daemon, PATH "?ttl_s=60", json(ROW)), 201);
    expect_status(http_post(scene.daemon, PATH "/rows", json(ROW)), 200);
    expect_status(http_delete(scene.daemon, PATH), 204);
    expect_status(http_post(scene.daemon, PATH "/rows", json(ROW)), 409);
    expect_contents(scene.file, scene.contents);
    daemon_stop(scene.daemon);
    expect_field(http_post(start_on(scene.folder), PATH "/rows", json(ROW)), "first_row", "100");
}

TEST(a_folder_or_a_broken_link_is_in_the_way)
{
    const char *folder = temp_folder();
    assert_int_equal(symlink("unmounted/w.npy", text("%s/w.npy", folder)), 0);
    assert_int_equal(mkdir(text("%s/v.npy", folder), 0700), 0);
    struct daemon *daemon = start_on(folder);
    expect_error(http_post(daemon, PATH "/rows", json(ROW)), 409, "conflict", "w.npy");
    expect_error(http_put(daemon, "/v1/matrices/v", json(ROW)), 409, "conflict", "folder");
}

TEST(a_backup_or_a_lost_file_stops_no_append)
{
    const char *folder = temp_folder(), *file = text("%s/w.npy", folder);
    struct daemon *daemon = start_on(folder);
    expect_status(CALL(daemon, .path = PATH "/rows", .body = json(ROW), .headers = LIST("If-Match: *")), 412);
    expect_status(http_post(daemon, PATH "/rows", json(ROW)), 201);
    assert_int_equal(link(file, text("%s/w.npy", temp_folder())), 0);
    assert_int_equal(chmod(file, 0600), 0);
    expect_status(CALL(daemon, .path = PATH "/rows", .body = json(ROW), .headers = LIST("If-Match: *")), 200);
    assert_int_equal(unlink(file), 0);
    expect_status(http_post(daemon, PATH "/rows", json(ROW)), 200);
    struct bytes contents = file_read(file);
    assert_int_equal(npy_decode(&contents)->count, 9);
}

static struct stat status_of(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status;
}

TEST(new_files_are_private_and_old_ones_keep_their_mode)
{
    const char *folder = text("%s/new", temp_folder()), *file = text("%s/w.npy", folder);
    mode_t old_mask = umask(0);
    struct daemon *daemon = start_on(folder);
    umask(old_mask);
    expect_status(http_put(daemon, PATH, json(ROW)), 201);
    assert_int_equal(status_of(folder).st_mode & ACCESSPERMS, 0770);
    assert_int_equal(status_of(file).st_mode & ACCESSPERMS, 0660);

    gid_t group = geteuid() == 0 ? 12345 : getegid();
    assert_int_equal(chown(file, (uid_t)-1, group), 0);
    const struct call writes[] = {
        {.method = "PUT", .path = PATH, .body = json(ROW)},
        {.path = PATH "/rows", .body = json(ROW)},
        {.path = "/v1/steps", .body = json(STORE_TWO)},
    };
    const mode_t modes[] = {0600, 0644, 0440};
    for (size_t i = 0; i < COUNT_OF(writes); i++) {
        assert_int_equal(chmod(file, modes[i]), 0);
        assert_int_equal(link(file, text("%s/w.npy", temp_folder())), 0); /* so that the append writes a new file */
        expect_status(http_call(daemon, writes[i]), 200);
        assert_int_equal(status_of(file).st_mode & ACCESSPERMS, modes[i]);
        assert_int_equal(status_of(file).st_gid, group);
    }
    assert_int_equal(status_of(text("%s/v.npy", folder)).st_mode & ACCESSPERMS, 0660);
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(appends_and_conditional_writes_leave_a_foreign_file_alone),
                     cmocka_unit_test(other_writes_move_a_foreign_file_aside),
                     cmocka_unit_test(a_temporary_does_not_make_a_foreign_file_the_daemons),
                     cmocka_unit_test(a_folder_or_a_broken_link_is_in_the_way),
                     cmocka_unit_test(a_backup_or_a_lost_file_stops_no_append),
                     cmocka_unit_test(new_files_are_private_and_old_ones_keep_their_mode));
}
