/* Overwriting rows of a stored matrix, and what jobs and readers see meanwhile. */
#include "api/async.h"
#include "api/peers.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static struct reply overwrite(const struct daemon *daemon, const char *name, const char *at, struct bytes body)
{
    return http_put(daemon, text("/v1/matrices/%s/rows?at=%s", name, at), body);
}

static struct reply get(const struct daemon *daemon, const char *name)
{
    return http_get(daemon, text("/v1/matrices/%s", name));
}

static void set_row(struct tensor *matrix, int64_t row, const struct tensor *rows, int64_t from)
{
    size_t row_bytes = rows->bytes.size / (size_t)rows->shape.extents[0];
    memcpy(matrix->bytes.data + (size_t)row * row_bytes, rows->bytes.data + (size_t)from * row_bytes, row_bytes);
}

static void expect_file(const char *folder, const char *name, const struct tensor *matrix)
{
    struct bytes file = file_read(text("%s/%s.npy", folder, name));
    expect_same_tensor(npy_decode(&file), matrix);
}

TEST(rows_change_in_memory_and_on_disk_in_the_order_given)
{
    static const int64_t at[] = {29, 3, 10, 11, 12, 0};
    uint64_t seed = 1;
    const char *folder = temp_folder();
    struct daemon *daemon = DAEMON(.flags = LIST("--data-dir", folder));
    for (int type = 0; type < TYPE_COUNT; type++) {
        const char *name = types[type].name;
        struct tensor *matrix = tensor_random(type, SHAPE(30, 3, 5), &seed);
        struct tensor *rows = tensor_random(type, SHAPE(COUNT_OF(at), 3, 5), &seed);
        expect_status(http_put(daemon, text("/v1/matrices/%s", name), npy_encode(matrix)), 201);
        expect_field(overwrite(daemon, name, "29,3,10:13,7:7,0", npy_encode(rows)), "shape", "[30,3,5]");
        for (size_t i = 0; i < COUNT_OF(at); i++)
            set_row(matrix, at[i], rows, (int64_t)i);
        expect_same_tensor(reply_tensor(get(daemon, name)), matrix);
        expect_file(folder, name, matrix);
        assert_int_not_equal(access(text("%s/.matmuld-journal.%s", folder, name), F_OK), 0);
    }
}

TEST(a_faulty_write_says_why_and_changes_nothing)
{
    struct daemon *daemon = shared_daemon();
    struct bytes two = json("[[7, 7], [8, 8]]");
    expect_status(http_put(daemon, "/v1/matrices/ids?dtype=i8", json("[[1, 2], [3, 4], [5, 6]]")), 201);
    const char *tag = reply_header(get(daemon, "ids"), "ETag");
    expect_error(overwrite(daemon, "ids", "0,3", two), 400, "bad_request", "row 3, but 'ids' has 3 rows");
    expect_error(overwrite(daemon, "ids", "0:9223372036854775807", two), 400, "bad_request", "has 3 rows");
    expect_error(overwrite(daemon, "ids", "1,0:2", two), 400, "bad_request", "row 1 twice");
    expect_error(overwrite(daemon, "ids", "0:3", two), 400, "shape_mismatch", "3 rows, but the body has 2");
    expect_error(overwrite(daemon, "ids", "", two), 400, "shape_mismatch", "0 rows");
    expect_error(overwrite(daemon, "ids", "0", json("[1, 2, 3]")), 400, "shape_mismatch", "(3,)");
    expect_error(overwrite(daemon, "ids", "0,1", json("[[1, 2], [3, 400]]")), 400, "bad_request", "400");
    for (const char *const *bad = LIST("-1", "1:", ":1", "2:1", "0,,1", "a", "1.5", "0:1:2", "9223372036854775807");
         *bad; bad++)
        expect_error(overwrite(daemon, "ids", *bad, two), 400, "bad_request", "at must be");
    expect_error(overwrite(daemon, "ids", "0&at=1", two), 400, "bad_request", "twice");
    expect_error(overwrite(daemon, "ids", "0:2&ttl_s=5", two), 400, "bad_request", "does not apply");
    expect_error(http_put(daemon, "/v1/matrices/ids/rows", two), 400, "bad_request", "at is missing");
    expect_error(http_put(daemon, "/v1/matrices/ids?at=0:2", two), 400, "bad_request", "does not apply");
    expect_error(http_post(daemon, "/v1/matrices/ids/rows?at=0:2", two), 400, "bad_request", "does not apply");
    expect_error(overwrite(daemon, "absent", "0:2", two), 404, "not_found", "absent");
    expect_status(http_put(daemon, "/v1/matrices/number", json("1")), 201);
    expect_error(overwrite(daemon, "number", "0", json("1")), 400, "shape_mismatch", "()");
    expect_status(overwrite(daemon, "ids", "", json("[]")), 200);
    expect_header(expect_field(get(daemon, "ids?format=json"), "data", "[[1,2],[3,4],[5,6]]"), "ETag", tag);

    struct call guarded = {"PUT", "/v1/matrices/ids/rows?at=2", json("[9, 9]"),
                           .headers = LIST(text("If-Match: %s", tag))};
    tag = reply_header(expect_status(http_call(daemon, guarded), 200), "ETag");
    expect_error(http_call(daemon, guarded), 412, "precondition_failed", "ids");
    expect_header(expect_field(get(daemon, "ids?format=json"), "data", "[[1,2],[3,4],[9,9]]"), "ETag", tag);
}

TEST(what_shares_a_matrixs_bytes_keeps_them)
{
    struct daemon *daemon = shared_daemon();
    expect_status(http_put(daemon, "/v1/matrices/original?dtype=f32", json("[1, 2]")), 201);
    expect_status(http_put(daemon, "/v1/matrices/copy", json("'original'")), 201);
    expect_status(overwrite(daemon, "original", "1,0", json("'original'")), 200);
    expect_field(get(daemon, "copy?format=json"), "data", "[1,2]");
    expect_status(overwrite(daemon, "copy", "0", json("5")), 200);
    expect_field(get(daemon, "original?format=json"), "data", "[2,1]");

    for (const char *const *life = LIST("&format=json", "&ttl_s=600"); *life; life++) {
        const char *job =
            submit_job(daemon, text("/v1/add?async=true&store=sum%s", *life), json("{'a': 'copy', 'b': 1}"));
        await_job(daemon, job);
        expect_status(overwrite(daemon, "sum", "1", json("0")), 200);
        expect_field(get(daemon, "sum?format=json"), "data", "[6,0]");
        if (strstr(*life, "json"))
            expect_field(http_get(daemon, text("%s/result", job)), "data", "[6,3]");
    }
}

TEST(a_narrower_type_is_checked_against_the_new_rows)
{
    struct daemon *daemon = shared_daemon();
    struct bytes product = json("{'a': 'counts', 'b': [1, 1], 'dtype': 'i8'}");
    expect_status(http_put(daemon, "/v1/matrices/counts?dtype=i64", json("[[1, 2], [3, 4]]")), 201);
    expect_field(http_post(daemon, "/v1/matmul", product), "data", "[3,7]");
    expect_status(overwrite(daemon, "counts", "1", json("[300, 0]")), 200);
    expect_error(http_post(daemon, "/v1/matmul", product), 400, "bad_request", "300");
    expect_status(overwrite(daemon, "counts", "1", json("[30, 0]")), 200);
    expect_field(http_post(daemon, "/v1/matmul", product), "data", "[3,30]");
}

TEST(nothing_is_written_through_a_link_or_into_another_layout)
{
    static const float columns[] = {1, 1, 1, 1};
    const char *folder = temp_folder(), *elsewhere = temp_folder();
    struct tensor *old = tensor_filled(F32, SHAPE(2, 2), 1), *new = tensor_filled(F32, SHAPE(2, 2), 1);
    assert_int_equal(symlink(file_write(text("%s/soft.npy", elsewhere), npy_encode(old)), text("%s/soft.npy", folder)),
                     0);
    assert_int_equal(link(file_write(text("%s/hard.npy", elsewhere), npy_encode(old)), text("%s/hard.npy", folder)), 0);
    file_write(text("%s/turned.npy", folder), npy_assemble(1, "{'descr':'<f4','fortran_order':True,'shape':(2,2)}\n",
                                                           bytes_copy(columns, sizeof columns)));
    struct daemon *daemon = DAEMON(.flags = LIST("--data-dir", folder));
    tensor_set(new, 2, 5);
    for (const char *const *name = LIST("soft", "hard", "turned"); *name; name++) {
        expect_status(overwrite(daemon, *name, "1", json("[5, 1]")), 200);
        expect_file(folder, *name, new);
    }
    expect_file(elsewhere, "soft", old);
    expect_file(elsewhere, "hard", old);
}

/* Small whole numbers, so that every product is exact. */
static struct tensor *whole_numbers(enum type type, struct shape shape, uint64_t *seed)
{
    struct tensor *tensor = tensor_zeros(type, shape);
    for (int64_t i = 0; i < tensor->count; i++)
        tensor_set(tensor, i, random_between(seed, -7, 7));
    return tensor;
}

enum { MODEL_WIDTH = 72, MODEL_FIRST_ROWS = 5000, MODEL_MOST_ROWS = 6500, MODEL_TURNS = 60 };

struct model {
    const struct daemon *daemon;
    enum type type;
    struct tensor *rows; /* in f64, with room for all that are to come */
    int64_t count;
    uint64_t seed;
};

static void append_to(struct model *model, int64_t count)
{
    struct tensor *rows = whole_numbers(F64, SHAPE(count, MODEL_WIDTH), &model->seed);
    const char *path = text("/v1/matrices/w/rows?dtype=%s", types[model->type].name);
    expect_status(http_post(model->daemon, path, npy_encode(rows)), model->count ? 200 : 201);
    for (int64_t i = 0; i < count; i++)
        set_row(model->rows, model->count++, rows, i);
}

/* Runs of rows at equal distances, often up to the last row, and now and then more than a matrix remembers. */
static void overwrite_in(struct model *model)
{
    int64_t runs = random_between(&model->seed, 0, 9) ? random_between(&model->seed, 1, 4) : 300;
    int64_t pitch = random_between(&model->seed, 1, model->count / runs);
    int64_t length = random_between(&model->seed, 1, min_i64(pitch, 5));
    int64_t end = model->count -
                  random_between(&model->seed, 0, 1) * random_between(&model->seed, 0, model->count - runs * pitch);
    struct tensor *rows = whole_numbers(F64, SHAPE(runs * length, MODEL_WIDTH), &model->seed);
    const char *at = "";
    for (int64_t run = 0; run < runs; run++, end -= pitch) {
        at = text("%s%s%d:%d", at, run ? "," : "", (int)(end - length), (int)end);
        for (int64_t i = 0; i < length; i++)
            set_row(model->rows, end - length + i, rows, run * length + i);
    }
    expect_status(overwrite(model->daemon, "w", at, npy_encode(rows)), 200);
}

static double dot(const struct tensor *a, int64_t a_row, const struct tensor *b, int64_t b_row)
{
    const double *x = (const double *)a->bytes.data + a_row * MODEL_WIDTH,
                 *y = (const double *)b->bytes.data + b_row * MODEL_WIDTH;
    double sum = 0;
    for (int i = 0; i < MODEL_WIDTH; i++)
        sum += x[i] * y[i];
    return sum;
}

/* By all of the rows or by some, which may begin where they do and so share their copies. */
static void multiply_by(struct model *model)
{
    int64_t first = random_between(&model->seed, 0, 3) ? 0 : 100;
    int64_t count =
        model->count - first - (random_between(&model->seed, 0, 2) ? 0 : random_between(&model->seed, 0, 200));
    int64_t query_count = random_between(&model->seed, 0, 1) ? 1 : 24;
    struct tensor *queries = whole_numbers(F64, SHAPE(query_count, MODEL_WIDTH), &model->seed);
    struct bytes view =
        json("{'name': 'w', 'shape': [%d, %d], 'offset': %d}", (int)count, MODEL_WIDTH, (int)first * MODEL_WIDTH);
    struct tensor *product = reply_tensor(CALL(model->daemon, .path = "/v1/matmul?trans_b=true&dtype=f32&format=npy",
                                               .parts = PARTS({"a", npy_encode(queries)}, {"b", view})));
    assert_int_equal(product->count, query_count * count);
    for (int64_t i = 0; i < product->count; i++)
        if (((const float *)product->bytes.data)[i] != dot(queries, i / count, model->rows, first + i % count))
            fail_msg("%s: row %d of %d is stale", types[model->type].name, (int)(first + i % count), (int)model->count);
}

static double score_of(const char *metric, const struct tensor *queries, int64_t query, const struct tensor *rows,
                       int64_t row)
{
    double product = dot(queries, query, rows, row), own = dot(queries, query, queries, query),
           other = dot(rows, row, rows, row);
    return *metric == 'd' ? product : *metric == 'c' ? product / sqrt(own * other) : 2 * product - own - other;
}

/* For the last rows, which are the likeliest to have changed. */
static void search_in(struct model *model)
{
    const char *metric = LIST("dot", "cosine", "l2")[random_between(&model->seed, 0, 2)];
    int64_t query_count = random_between(&model->seed, 0, 1) ? 1 : 24;
    struct tensor *queries = tensor_zeros(F64, SHAPE(query_count, MODEL_WIDTH));
    for (int64_t query = 0; query < query_count; query++)
        set_row(queries, query, model->rows, model->count - 1 - query);
    struct reply reply =
        expect_status(http_post(model->daemon, text("/v1/search?b=w&top_k=2&metric=%s&format=json", metric),
                                npy_encode(tensor_converted(queries, F32))),
                      200);
    for (int query = 0; query < query_count; query++) {
        double best[2] = {-INFINITY, -INFINITY};
        for (int64_t row = 0; row < model->count; row++) {
            double score = score_of(metric, queries, query, model->rows, row);
            best[1] = fmax(best[1], fmin(score, best[0]));
            best[0] = fmax(best[0], score);
        }
        for (int rank = 0; rank < 2; rank++) {
            double score = reply_number(reply, text("data.%d.%d", query, rank)) * (*metric == 'l' ? -1 : 1);
            int64_t row = (int64_t)reply_number(reply, text("indices.%d.%d", query, rank));
            assert_true(fabs(score - best[rank]) < 1e-5);
            assert_true(fabs(score_of(metric, queries, query, model->rows, row) - best[rank]) < 1e-5);
        }
    }
}

TEST(products_and_searches_follow_random_writes)
{
    const char *setting = getenv("SEED");
    const enum type model_types[] = {I8, F16, F32, I32};
    for (size_t i = 0; i < COUNT_OF(model_types); i++) {
        struct model model = {shared_daemon(), model_types[i], tensor_zeros(F64, SHAPE(MODEL_MOST_ROWS, MODEL_WIDTH)),
                              .seed = (setting ? strtoull(setting, NULL, 10) : 1) * TYPE_COUNT + i};
        append_to(&model, MODEL_FIRST_ROWS);
        for (int turn = 0; turn < MODEL_TURNS; turn++) {
            void *mark = arena_mark();
            for (int64_t writes = random_between(&model.seed, 0, 2); writes > 0; writes--)
                if (turn < MODEL_TURNS / 4 || random_between(&model.seed, 0, 1))
                    overwrite_in(&model);
                else
                    append_to(&model, min_i64(random_between(&model.seed, 1, 50), MODEL_MOST_ROWS - model.count));
            if (model.type == I32 || random_between(&model.seed, 0, 1))
                multiply_by(&model);
            else
                search_in(&model);
            arena_release(mark);
        }
        expect_status(http_delete(model.daemon, "/v1/matrices/w"), 204);
    }
}

enum { RACE_ROWS = 3000, RACE_WIDTH = 64, RACE_WRITES = 150, RACE_THREADS = 7 };

/* Write number n fills the first, the middle and the last row with n. All other rows are zero. */
struct race {
    const struct daemon *daemon;
    atomic_int acknowledged;
};

static void expect_one_write(const struct tensor *values, double scale, int least)
{
    int64_t stride = values->count / RACE_ROWS;
    double first = (double)creall(tensor_get(values, 0));
    assert_true(first >= least * scale);
    assert_true(tensor_get(values, RACE_ROWS / 2 * stride) == first && tensor_get(values, values->count - 1) == first);
}

static void read_race(const struct race *race, int role)
{
    int least = race->acknowledged;
    struct bytes ones = npy_encode(tensor_filled(F32, SHAPE(RACE_WIDTH), 1));
    if (role == 1) {
        expect_one_write(reply_tensor(get(race->daemon, "raced")), 1, least);
    } else if (role <= 4) {
        const char *path = text("/v1/matmul?a=raced&dtype=%s", LIST("f32", "c64", "f32&verify=true")[role - 2]);
        expect_one_write(reply_tensor(http_post(race->daemon, path, ones)), RACE_WIDTH, least);
    } else {
        struct reply found =
            expect_status(http_post(race->daemon, "/v1/search?b=raced&top_k=3&format=json", ones), 200);
        assert_true(reply_number(found, "data.0") >= least * RACE_WIDTH);
        assert_true(reply_number(found, "data.2") == reply_number(found, "data.0"));
    }
}

static void run_race(void *context, int role)
{
    struct race *race = context;
    for (void *mark = arena_mark(); race->acknowledged < RACE_WRITES; arena_release(mark)) {
        if (role > 0) {
            read_race(race, role);
            /* The readers that hold a version for long come in spells, so that most writes are made in place. */
            while ((role == 1 || role == 4) && race->acknowledged % 50 > 10)
                sleep_ms(1);
            continue;
        }
        struct tensor *rows = tensor_filled(I32, SHAPE(3, RACE_WIDTH), race->acknowledged + 1);
        expect_status(overwrite(race->daemon, "raced", text("0,%d,%d", RACE_ROWS / 2, RACE_ROWS - 1), npy_encode(rows)),
                      200);
        race->acknowledged++;
        sleep_ms(2);
    }
}

TEST(each_reader_sees_whole_writes_and_all_that_were_acknowledged)
{
    unsetenv("TEST_TWICE"); /* beside a writer, the same request has another result */
    struct race race = {.daemon = shared_daemon()};
    expect_status(
        http_put(race.daemon, "/v1/matrices/raced", npy_encode(tensor_zeros(F16, SHAPE(RACE_ROWS, RACE_WIDTH)))), 201);
    for (int role = 1; role < RACE_THREADS; role++)
        read_race(&race, role);
    run_threads(RACE_THREADS, run_race, &race);
}

enum { FIRST_ROWS = 20000, GROWING_WIDTH = 16, SEARCHERS = 12 };

/* Row r is r and then zeros, so the best is the last. Rows are appended before their labels, which are r % 2. */
struct growth {
    const struct daemon *daemon;
    atomic_int labelled_count;
    atomic_bool is_over;
};

static void append_numbered(struct growth *growth, int count)
{
    struct tensor *rows = tensor_zeros(F32, SHAPE(count, GROWING_WIDTH)), *labels = tensor_zeros(I32, SHAPE(count));
    for (int64_t i = 0; i < count; i++) {
        tensor_set(rows, i * GROWING_WIDTH, growth->labelled_count + i);
        tensor_set(labels, i, (growth->labelled_count + i) % 2);
    }
    int status = growth->labelled_count ? 200 : 201;
    expect_status(http_post(growth->daemon, "/v1/matrices/grown/rows", npy_encode(rows)), status);
    expect_status(http_post(growth->daemon, "/v1/matrices/parity/rows", npy_encode(labels)), status);
    growth->labelled_count += count;
}

/* A view or a slice that was the whole matrix when it was sent must not gain rows. */
static void search_or_grow(void *context, int role)
{
    struct growth *growth = context;
    struct bytes query = npy_encode(tensor_filled(F32, SHAPE(GROWING_WIDTH), 1));
    int turns = 0;
    for (void *mark = arena_mark(); !growth->is_over; arena_release(mark)) {
        if (role == SEARCHERS) {
            append_numbered(growth, 1);
            growth->is_over = ++turns == 300;
            continue;
        }
        int count = growth->labelled_count;
        const char *filter = role == 1  ? text("&rows=:%d", count)
                             : role < 8 ? ""
                                        : text("&labels=parity&label=%d", role % 2);
        struct bytes rows =
            role ? json("'grown'") : json("{'name': 'grown', 'shape': [%d, %d], 'offset': 0}", count, GROWING_WIDTH);
        struct reply found = CALL(growth->daemon, .path = text("/v1/search?top_k=1&format=json%s", filter),
                                  .parts = PARTS({"a", query}, {"b", rows}));
        int row = (int)reply_number(expect_status(found, 200), "indices.0");
        assert_in_range(row, count - 1 - (role >= 8), role <= 1 ? count - 1 : growth->labelled_count);
        assert_true(reply_number(found, "data.0") == row && (role < 8 || row % 2 == role % 2));
    }
}

static void run_growth(struct growth *growth)
{
    growth->is_over = false;
    run_threads(SEARCHERS + 1, search_or_grow, growth);
}

TEST(searches_that_share_a_batch_see_the_rows_appended_before_each)
{
    unsetenv("TEST_TWICE");
    struct growth growth = {.daemon = shared_daemon()};
    append_numbered(&growth, FIRST_ROWS);
    double shared_before = daemon_metric(growth.daemon, "matmuld_jobs_shared_total");
    WAIT_UNTIL((run_growth(&growth), daemon_metric(growth.daemon, "matmuld_jobs_shared_total") > shared_before + 50));
}

/* The reply is larger than the sockets' buffers, so most of it is still in the matrix when the write comes. */
TEST(a_get_in_progress_keeps_its_version)
{
    struct daemon *daemon = shared_daemon();
    struct tensor *matrix = tensor_zeros(F32, SHAPE(24 << 10, 256));
    expect_status(http_put(daemon, "/v1/matrices/large", npy_encode(matrix)), 201);
    int *peer = peer_sending(daemon, request_head("GET", "/v1/matrices/large", 0, ""));
    WAIT_UNTIL(recv(*peer, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) == 1);
    expect_status(overwrite(daemon, "large", "24575", npy_encode(tensor_filled(F32, SHAPE(256), 1))), 200);
    expect_all(reply_tensor(get(daemon, "large?rows=-1:")), 1);
    expect_same_tensor(reply_tensor(socket_read_reply(*peer)), matrix);
    expect_status(http_delete(daemon, "/v1/matrices/large"), 204);
}

/* Each element is the square of w's first, summed that many times, or ten times as many on a quick device. */
static const char *start_long_job(const struct daemon *daemon, int term_count)
{
    int k = term_count * (daemon_device(daemon).is_slow ? 1 : 10);
    const char *job = submit_job(daemon, "/v1/matmul?async=true&kernel=naive&format=npy",
                                 json("{'a': {'name': 'w', 'shape': [1024, %d], 'strides': [0, 0]},"
                                      " 'b': {'name': 'w', 'shape': [%d, 1024], 'strides': [0, 0]}}",
                                      k, k));
    WAIT_UNTIL(strcmp(state_of_job(daemon, job), "queued") != 0);
    return job;
}

TEST(all_slices_of_a_job_see_the_same_rows)
{
    struct daemon *daemon = shared_daemon();
    expect_status(http_put(daemon, "/v1/matrices/w?dtype=f32", json("[1]")), 201);
    const char *job = start_long_job(daemon, 1000);
    for (int turn = 0; strcmp(state_of_job(daemon, job), "running") == 0; turn++)
        expect_status(overwrite(daemon, "w", "0", json("%d", 2 + turn % 5)), 200);
    struct tensor *product = reply_tensor(http_get(daemon, text("%s/result", job)));
    expect_all(product, tensor_get(product, 0));
}

TEST(neither_a_write_nor_a_search_waits_for_a_long_job)
{
    struct daemon *daemon = DAEMON(.flags = LIST(ENDLESS_FLAGS));
    expect_status(http_put(daemon, "/v1/matrices/w?dtype=f32", json("[[1, 0], [0, 1]]")), 201);
    const char *job = start_long_job(daemon, 500000);
    for (int value = 2; value < 6; value++) {
        expect_status(overwrite(daemon, "w", "1", json("[%d, 0]", value)), 200);
        expect_field(http_post(daemon, "/v1/search?b=w&top_k=1", json("{'a': [1, 0]}")), "data", text("[%d]", value));
    }
    assert_string_equal(state_of_job(daemon, job), "running");
    expect_status(http_delete(daemon, job), 204);
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(rows_change_in_memory_and_on_disk_in_the_order_given),
                     cmocka_unit_test(a_faulty_write_says_why_and_changes_nothing),
                     cmocka_unit_test(what_shares_a_matrixs_bytes_keeps_them),
                     cmocka_unit_test(a_narrower_type_is_checked_against_the_new_rows),
                     cmocka_unit_test(nothing_is_written_through_a_link_or_into_another_layout),
                     cmocka_unit_test(products_and_searches_follow_random_writes),
                     cmocka_unit_test(each_reader_sees_whole_writes_and_all_that_were_acknowledged),
                     cmocka_unit_test(searches_that_share_a_batch_see_the_rows_appended_before_each),
                     cmocka_unit_test(a_get_in_progress_keeps_its_version),
                     cmocka_unit_test(all_slices_of_a_job_see_the_same_rows),
                     cmocka_unit_test(neither_a_write_nor_a_search_waits_for_a_long_job));
}
