/* Appending rows to a stored matrix, and fetching some of them. */
#include "api/async.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static struct reply append(const struct daemon *daemon, const char *name, struct bytes body)
{
    return http_post(daemon, text("/v1/matrices/%s/rows", name), body);
}

static struct reply get(const struct daemon *daemon, const char *name)
{
    return http_get(daemon, text("/v1/matrices/%s", name));
}

static struct tensor *rows_of(const struct tensor *matrix, int64_t start, int64_t stop)
{
    struct shape shape = matrix->shape;
    size_t row_bytes = matrix->bytes.size / (size_t)shape.extents[0];
    shape.extents[0] = stop - start;
    struct tensor *rows = tensor_zeros(matrix->type, shape);
    memcpy(rows->bytes.data, matrix->bytes.data + (size_t)start * row_bytes, rows->bytes.size);
    return rows;
}

static void expect_file(const char *folder, const char *name, const struct tensor *matrix)
{
    struct bytes file = file_read(text("%s/%s.npy", folder, name));
    expect_same_tensor(npy_decode(&file), matrix);
    assert_int_equal(file.size, 0);
}

TEST(rows_pile_up_in_memory_and_on_disk)
{
    uint64_t seed = 1;
    const char *folder = temp_folder();
    struct daemon *daemon = DAEMON(.flags = LIST("--data-dir", folder));
    for (int type = 0; type < TYPE_COUNT; type++) {
        const char *name = types[type].name;
        struct tensor *matrix = tensor_random(type, SHAPE(130, 3, 5), &seed);
        for (int64_t start = 0, stop; start < 130; start = stop) {
            stop = min_i64(start + random_between(&seed, !start, 40), 130);
            struct reply reply = append(daemon, name, npy_encode(rows_of(matrix, start, stop)));
            expect_field(expect_status(reply, start ? 200 : 201), "shape", text("[%d,3,5]", (int)stop));
            assert_int_equal(reply_number(reply, "first_row"), start);
            expect_file(folder, name, rows_of(matrix, 0, stop));
        }
        expect_same_tensor(reply_tensor(get(daemon, name)), matrix);
        expect_same_tensor(reply_tensor(get(daemon, text("%s?rows=17:101", name))), rows_of(matrix, 17, 101));
    }
}

TEST(rows_take_the_matrixs_type_and_must_fit_it)
{
    struct daemon *daemon = shared_daemon();
    expect_status(http_post(daemon, "/v1/matrices/ids/rows?dtype=i64", json("[[1, 2]]")), 201);
    expect_field(append(daemon, "ids", json("[9007199254740993, 4]")), "first_row", "1");
    expect_field(append(daemon, "ids", npy_encode(tensor_filled(F16, SHAPE(1, 2), 5))), "dtype", "'i64'");
    expect_field(append(daemon, "ids", json("[]")), "shape", "[3,2]");
    expect_error(append(daemon, "ids", json("[[6, 6], [6, 6.5]]")), 400, "bad_request", "6.5");
    expect_error(append(daemon, "ids", json("[[1, 2, 3]]")), 400, "shape_mismatch", "(1, 3)");
    expect_error(append(daemon, "ids", json("[[[1, 2]]]")), 400, "shape_mismatch", "(3, 2)");
    expect_error(append(daemon, "number", json("1")), 400, "shape_mismatch", "single number");
    expect_field(append(daemon, "ids", json("{'name': 'ids', 'shape': [2], 'offset': 0}")), "first_row", "3");
    expect_field(get(daemon, "ids?format=json"), "data", "[[1,2],[9007199254740993,4],[5,5],[1,2]]");
    expect_field(append(daemon, "ids", bytes_of("x,y\n9007199254740995,8\n9,10\n")), "first_row", "4");
    assert_string_equal(get(daemon, "ids?format=csv&rows=4:5").body.data, "9007199254740995,8\n");
}

TEST(a_range_of_rows_is_a_python_slice)
{
    static const char *const cases[][2] = {{"1:3", "[1,2]"},    {"3:", "[3,4]"}, {":1", "[0]"}, {"-2:99", "[3,4]"},
                                           {"-99:-3", "[0,1]"}, {"4:2", "[]"},   {"7:9", "[]"}};
    struct daemon *daemon = shared_daemon();
    expect_status(http_put(daemon, "/v1/matrices/v", json("[0, 1, 2, 3, 4]")), 201);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_field(get(daemon, text("v?format=json&rows=%s", cases[i][0])), "data", cases[i][1]);
    for (const char *const *bad = LIST("", "3", "1:2:1", "a:b", "1.5:", "1:99999999999999999999"); *bad; bad++)
        expect_error(get(daemon, text("v?rows=%s", *bad)), 400, "bad_request", "rows must be");
    expect_status(http_put(daemon, "/v1/matrices/v", json("5")), 200);
    expect_error(get(daemon, "v?rows=:"), 400, "shape_mismatch", "no rows");
}

TEST(a_copy_and_its_original_grow_apart)
{
    struct daemon *daemon = shared_daemon();
    for (int count = 1; count < 8; count++) {
        expect_field(append(daemon, "original", json("[1]")), "shape", text("[%d]", count));
        expect_field(http_put(daemon, "/v1/matrices/copy", json("'original'")), "shape", text("[%d]", count));
        expect_status(append(daemon, "copy", json("[2]")), 200);
        expect_all(reply_tensor(get(daemon, "original")), 1);
    }
    expect_status(append(daemon, "original", json("[1]")), 200);
    expect_field(get(daemon, "copy?format=json"), "data", "[1,1,1,1,1,1,1,2]");
}

TEST(products_see_the_new_rows)
{
    uint64_t seed = 2;
    struct daemon *daemon = shared_daemon();
    struct product whole = product_random(F32, 300, 70, 33, &seed);
    struct tensor *halves = tensor_converted(whole.a, F16);
    for (int64_t start = 0, stop = 100; stop <= 300; start = stop, stop += 50) {
        struct product part = {.a = tensor_converted(rows_of(halves, 0, stop), F32), .b = whole.b};
        struct bytes rows = npy_encode(rows_of(halves, start, stop));
        expect_status(http_post(daemon, "/v1/matrices/wide/rows?dtype=f32&ttl_s=600", rows), start ? 200 : 201);
        expect_status(append(daemon, "narrow", rows), start ? 200 : 201);
        expect_product(http_post(daemon, "/v1/matmul?a=wide", npy_encode(whole.b)), part);
        expect_product(http_post(daemon, "/v1/matmul?a=narrow", npy_encode(whole.b)), part);
    }
}

static struct tensor *product_with(const char *name, const struct tensor *queries, int64_t count)
{
    const struct daemon *daemon = shared_daemon();
    struct bytes view =
        json("{'name': '%s', 'shape': [%d, %d], 'offset': 0}", name, (int)count, (int)queries->shape.extents[1]);
    return reply_tensor(CALL(daemon,
                             .path = text("/v1/matmul?trans_b=true&format=npy&device=%d", daemon_device(daemon).id),
                             .parts = PARTS({"a", npy_encode(queries)}, {"b", view})));
}

static void expect_bits_of_fresh_copy(const struct tensor *queries, const struct tensor *rows, int64_t count)
{
    expect_status(http_put(shared_daemon(), "/v1/matrices/fresh", npy_encode(rows_of(rows, 0, count))), 201);
    expect_same_tensor(product_with("grown", queries, count), product_with("fresh", queries, count));
    expect_status(http_delete(shared_daemon(), "/v1/matrices/fresh"), 204);
}

/* NVIDIA's split copies scale 64 rows together, so rows that are far larger reach the bits of their neighbours. */
TEST(a_copy_that_has_followed_the_rows_gives_the_bits_of_a_fresh_one)
{
    enum { FIRST = 2030, STEP = 9, WRITES = 5, WIDTH = 300 };
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 4;
    for (int is_complex = 0; is_complex < 2; is_complex++) {
        enum type type = is_complex ? C64 : F32;
        struct tensor *queries = tensor_random(type, SHAPE(daemon_device(daemon).is_slow ? 40 : 1000, WIDTH), &seed);
        struct tensor *rows = tensor_random(type, SHAPE(FIRST + WRITES * STEP, WIDTH), &seed);
        for (int64_t i = (int64_t)(FIRST + STEP) * WIDTH; i < rows->count; i++)
            tensor_set(rows, i, tensor_get(rows, i) * 0x1p18);
        expect_status(append(daemon, "grown", npy_encode(rows_of(rows, 0, FIRST))), 201);
        for (int64_t count = FIRST; count < FIRST + WRITES * STEP; count += STEP) {
            expect_status(append(daemon, "grown", npy_encode(rows_of(rows, count, count + STEP))), 200);
            expect_bits_of_fresh_copy(queries, rows, count + STEP);
            expect_bits_of_fresh_copy(queries, rows, count);

            int64_t row = random_between(&seed, 0, count - 1);
            tensor_set(rows, row * WIDTH + 7, 1000);
            const char *path = text("/v1/matrices/grown/rows?at=%d", (int)row);
            expect_status(http_put(daemon, path, npy_encode(rows_of(rows, row, row + 1))), 200);
            expect_bits_of_fresh_copy(queries, rows, count + STEP);
        }
        expect_status(http_delete(daemon, "/v1/matrices/grown"), 204);
    }
}

TEST(all_the_rows_and_most_of_them_each_keep_their_copy)
{
    enum { ROWS = 2000, WIDTH = 300 };
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 5;
    struct tensor *queries = tensor_random(F32, SHAPE(daemon_device(daemon).is_slow ? 40 : 1000, WIDTH), &seed);
    expect_status(append(daemon, "both", npy_encode(tensor_random(F32, SHAPE(ROWS - 1, WIDTH), &seed))), 201);
    expect_status(append(daemon, "both", npy_encode(tensor_random(F32, SHAPE(1, WIDTH), &seed))), 200);
    const char *metric = text("matmuld_device_resident_misses_total{device=\"%d\"}", daemon_device(daemon).id);
    double misses = 0;
    for (int round = 0; round < 4; round++) {
        misses = daemon_metric(daemon, metric);
        product_with("both", queries, ROWS);
        product_with("both", queries, ROWS - 100);
    }
    assert_true(daemon_metric(daemon, metric) == misses);
    expect_status(http_delete(daemon, "/v1/matrices/both"), 204);
}

TEST(packed_copies_of_earlier_rows_do_not_pile_up)
{
    uint64_t seed = 3;
    struct daemon *daemon = DAEMON(0);
    struct bytes queries = npy_encode(tensor_random(F32, SHAPE(64, 256), &seed));
    for (int i = 0; i < 30; i++) {
        expect_status(append(daemon, "w", npy_encode(tensor_random(F32, SHAPE(i ? 1 : 1024, 256), &seed))),
                      i ? 200 : 201);
        expect_status(http_post(daemon, "/v1/matmul?b=w&trans_b=true", queries), 200);
    }
    assert_in_range(daemon_status(daemon, "memory_bytes"), 0, 8 << 20);
}

TEST(only_filled_rows_count_against_the_store)
{
    struct daemon *daemon = DAEMON(.flags = LIST("--store-memory", "4000"));
    for (int i = 0; i < 10; i++)
        expect_status(append(daemon, "w", npy_encode(tensor_zeros(F32, SHAPE(1, 100)))), i ? 200 : 201);
    expect_error(append(daemon, "w", npy_encode(tensor_zeros(F32, SHAPE(1, 100)))), 507, "store_full", "400 more");
    assert_int_equal(daemon_status(daemon, "store_bytes"), 4000);
}

TEST(any_file_that_loads_can_be_appended_to)
{
    static const float plain[] = {1, 2, 3, 4}, columns[] = {1, 3, 2, 4}, unfinished[] = {1, 2, 3, 4, 9, 9, 9, 9, 9};
    static const struct {
        int version, header_bytes;
        const char *descr, *fortran_order;
        const void *data;
        size_t size_bytes;
        enum type type;
    } files[] = {
        {1, 118, "<f4", "False", plain, 16, F32},
        {1, 0, "<f4", "False", plain, 16, F32},
        {1, 70, "<f4", "False", plain, 16, F32},
        {2, 116, "<f4", "False", plain, 16, F32},
        {1, 4086, "<f4", "False", plain, 16, F32},
        {1, 118, "<f4", "True", columns, 16, F32},
        {1, 118, "<f4", "False", unfinished, sizeof unfinished, F32},
        {1, 118, ">i4", "False", "\0\0\0\1\0\0\0\2\0\0\0\3\0\0\0\4", 16, I32},
        {1, 118, "|u1", "False", "\1\2\3\4", 4, I64},
    };
    const char *folder = temp_folder();
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const char *dict =
            text("{'descr':'%s','fortran_order':%s,'shape':(2,2)}", files[i].descr, files[i].fortran_order);
        file_write(text("%s/m%zu.npy", folder, i),
                   npy_assemble(files[i].version,
                                text("%-*s\n", files[i].header_bytes ? files[i].header_bytes - 1 : 0, dict),
                                bytes_copy(files[i].data, files[i].size_bytes)));
    }
    struct daemon *daemon = DAEMON(.flags = LIST("--data-dir", folder));
    expect_text(daemon_log(daemon), "m6.npy in data_dir has 36 bytes of data, but its shape (2, 2) needs 16");
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct tensor *matrix = tensor_zeros(files[i].type, SHAPE(12, 2));
        for (int element = 0; element < 24; element++)
            tensor_set(matrix, element, element + 1);
        for (int start = 2, stop = 3; stop <= 12; start = stop, stop *= 4) {
            expect_status(append(daemon, text("m%zu", i), npy_encode(rows_of(matrix, start, stop))), 200);
            expect_file(folder, text("m%zu", i), rows_of(matrix, 0, stop));
        }
    }
}

TEST(nothing_is_written_through_a_link)
{
    const char *folder = temp_folder(), *elsewhere = temp_folder();
    struct tensor *old = tensor_filled(F32, SHAPE(2, 3), 1);
    assert_int_equal(symlink(file_write(text("%s/soft.npy", elsewhere), npy_encode(old)), text("%s/soft.npy", folder)),
                     0);
    assert_int_equal(link(file_write(text("%s/hard.npy", elsewhere), npy_encode(old)), text("%s/hard.npy", folder)), 0);
    struct daemon *daemon = DAEMON(.flags = LIST("--data-dir", folder));
    for (const char *const *name = LIST("soft", "hard"); *name; name++) {
        expect_status(append(daemon, *name, json("[1, 1, 1]")), 200);
        expect_file(folder, *name, tensor_filled(F32, SHAPE(3, 3), 1));
        expect_file(elsewhere, *name, old);
    }
}

/* Or zero, where the kernel does not count. */
static int64_t written_bytes(const struct daemon *daemon)
{
    const char *path = text("/proc/%d/io", daemon->pid);
    return access(path, R_OK) == 0 ? atoll(strstr(file_read(path).data, "wchar:") + strlen("wchar:")) : 0;
}

TEST(an_append_writes_only_its_rows)
{
    const char *folder = temp_folder(), *path = text("%s/w.npy", folder);
    file_write(path, npy_encode(tensor_zeros(F32, SHAPE(9990, 256))));
    struct daemon *daemon = DAEMON(.flags = LIST("--data-dir", folder));
    struct stat before, after;
    assert_int_equal(stat(path, &before), 0);
    int64_t bytes_before = written_bytes(daemon);
    for (int i = 0; i < 20; i++)
        expect_status(append(daemon, "w", npy_encode(tensor_zeros(F32, SHAPE(256)))), 200);
    assert_in_range(written_bytes(daemon) - bytes_before, 0, 20 * 4096);
    assert_int_equal(stat(path, &after), 0);
    assert_int_equal(after.st_ino, before.st_ino);
    expect_file(folder, "w", tensor_zeros(F32, SHAPE(10010, 256)));
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(rows_pile_up_in_memory_and_on_disk),
                     cmocka_unit_test(rows_take_the_matrixs_type_and_must_fit_it),
                     cmocka_unit_test(a_range_of_rows_is_a_python_slice),
                     cmocka_unit_test(a_copy_and_its_original_grow_apart), cmocka_unit_test(products_see_the_new_rows),
                     cmocka_unit_test(a_copy_that_has_followed_the_rows_gives_the_bits_of_a_fresh_one),
                     cmocka_unit_test(all_the_rows_and_most_of_them_each_keep_their_copy),
                     cmocka_unit_test(packed_copies_of_earlier_rows_do_not_pile_up),
                     cmocka_unit_test(only_filled_rows_count_against_the_store),
                     cmocka_unit_test(any_file_that_loads_can_be_appended_to),
                     cmocka_unit_test(nothing_is_written_through_a_link),
                     cmocka_unit_test(an_append_writes_only_its_rows));
}
