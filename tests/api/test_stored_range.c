/* Storing never turns a finite value into an infinity, however the value arrives. */
#include "support/suite.h"

#include <math.h>

enum { COLUMNS = 150 };

/* `largest` is near the last value that rounds to a finite one. */
static const struct {
    int from, to;
    double largest, too_large;
} narrowings[] = {
    {F32, F16, 65519, 65520},     {F64, F16, 65519, 70000},    {I32, F16, 65519, 65520},
    {I64, F16, 65519, 1e18},      {BF16, F16, 65280, 65536},   {C64, F16, 65519, 70000},
    {F32, BF16, 3.39e38, 3.4e38}, {F64, BF16, 3.39e38, 1e300}, {F64, F32, 3.4028235e38, 3.4028236e38},
    {F64, C64, 3.4e38, 1e39},     {C128, C64, 3.4e38, 1e39},   {C128, F32, 3.4e38, 1e39},
};

static struct bytes file_with(int type, int column, double value)
{
    struct tensor *matrix = tensor_filled(type, SHAPE(3, COLUMNS), 1);
    tensor_set(matrix, 2 * COLUMNS + column, value);
    return npy_encode(matrix);
}

TEST(files_are_refused_just_where_the_type_ends)
{
    struct daemon *daemon = shared_daemon();
    for (size_t i = 0; i < COUNT_OF(narrowings); i++) {
        const char *to = types[narrowings[i].to].name, *path = text("/v1/matrices/m%zu", i);
        int column = COLUMNS - 1 - 13 * (int)i;
        const char *refusal = text("at index (2, %d), which %s cannot hold", column, to);
        struct bytes fitting = file_with(narrowings[i].from, column, narrowings[i].largest);
        expect_status(http_put(daemon, text("%s?dtype=%s", path, to), fitting), 201);
        struct tensor *stored = reply_tensor(http_get(daemon, path));
        assert_true(isfinite((double)tensor_get(stored, 2 * COLUMNS + column)));
        for (int sign = -1; sign <= 1; sign += 2) {
            struct bytes file = file_with(narrowings[i].from, column, sign * narrowings[i].too_large);
            expect_error(http_put(daemon, text("%s?dtype=%s", path, to), file), 400, "bad_request", refusal);
            expect_error(http_post(daemon, text("%s/rows", path), file), 400, "bad_request", refusal);
        }
        expect_same_tensor(reply_tensor(http_get(daemon, path)), stored);
    }
}

TEST(text_and_stored_matrices_are_refused_alike)
{
    struct daemon *daemon = shared_daemon();
    expect_status(http_put(daemon, "/v1/matrices/wide", json("[[1, 70000]]")), 201);
    expect_status(http_put(daemon, "/v1/matrices/half?dtype=f16", json("[[1, 2]]")), 201);
    const char *const cases[][2] = {
        {"?dtype=f16", "[[1, 70000]]"},
        {"?dtype=f16", "[['Infinity', 70000]]"},
        {"?dtype=f16", "1,2\n3,70000\n"},
        {"?dtype=bf16", "[[1, -1e39]]"},
        {"?dtype=f32", "[[1, 1e39]]"},
        {"?dtype=f32", "1.5,2\n3,1e39\n"},
        {"?dtype=c64", "[[1, 1e39]]"},
        {"", "{'data': [[1, 70000]], 'dtype': 'f16'}"},
        {"", "{'data': [[[1, 2], [3, 1e39]]], 'dtype': 'c64'}"},
        {"?dtype=c64", "{'data': [[[1, 2], [3, 1e39]]], 'dtype': 'c128'}"},
        {"?dtype=f16", "'wide'"},
        {"", "{'name': 'wide', 'dtype': 'f16'}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bytes body = json("%s", cases[i][1]);
        expect_error(http_put(daemon, text("/v1/matrices/half%s", cases[i][0]), body), 400, "bad_request",
                     "cannot hold");
        expect_error(http_post(daemon, "/v1/matrices/half/rows", body), 400, "bad_request", "cannot hold");
    }
    expect_field(http_get(daemon, "/v1/matrices/half?format=json"), "data", "[[1,2]]");
}

TEST(what_was_not_finite_is_stored)
{
    struct daemon *daemon = shared_daemon();
    for (const char *const *type = LIST("f16", "bf16", "f32"); *type; type++) {
        const char *path = text("/v1/matrices/%s", *type);
        expect_status(http_put(daemon, text("%s?dtype=%s", path, *type), json("['-Infinity', 'NaN', 1e-300]")), 201);
        expect_status(http_post(daemon, text("%s/rows", path), npy_encode(tensor_filled(F64, SHAPE(1), INFINITY))),
                      200);
        expect_field(http_get(daemon, text("%s?format=json", path)), "data", "['-Infinity','NaN',0,'Infinity']");
    }
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(files_are_refused_just_where_the_type_ends),
                     cmocka_unit_test(text_and_stored_matrices_are_refused_alike),
                     cmocka_unit_test(what_was_not_finite_is_stored));
}
