/* Options in each place that they may stand, and the rules for types. */
#include "support/suite.h"

#define OPERANDS "'a': [[1,2],[3,4]], 'b': [[5,6],[7,8]]"

static struct reply post(const char *query, const char *fields)
{
    return http_post(shared_daemon(), text("/v1/matmul?%s", query), json("{%s}", fields));
}

static struct reply post_as_part(const char *name, const char *value)
{
    return CALL(shared_daemon(), .path = "/v1/matmul",
                .parts = PARTS({"a", json("[[1,2],[3,4]]")}, {"b", json("[[5,6],[7,8]]")}, {name, bytes_of(value)}));
}

TEST(options_work_in_the_query_the_json_and_the_form)
{
    static const struct {
        const char *name, *word, *json, *field, *expected;
    } cases[] = {
        {"alpha", "-0.5", "-0.5", "data", "[[-9.5,-11],[-21.5,-25]]"},
        {"beta", "0", "0", "data", "[[19,22],[43,50]]"},
        {"trans_a", "true", "true", "data", "[[26,30],[38,44]]"},
        {"trans_a", "TRUE", "'True'", "data", "[[26,30],[38,44]]"},
        {"trans_a", "0", "false", "data", "[[19,22],[43,50]]"},
        {"trans_b", "1", "1", "data", "[[17,23],[39,53]]"},
        {"trans_b", "conj", "'conj'", "data", "[[17,23],[39,53]]"},
        {"dtype", "F32", "'f32'", "dtype", "'f32'"},
        {"dtype", "float32", "'Float32'", "dtype", "'f32'"},
        {"out_dtype", "f64", "'f64'", "dtype", "'f64'"},
        {"activation", "none", "'none'", "data", "[[19,22],[43,50]]"},
        {"top_k", "1", "1", "data", "[[22],[50]]"},
        {"precision", "IEEE", "'ieee'", "data", "[[19,22],[43,50]]"},
        {"device", "auto", "'auto'", "data", "[[19,22],[43,50]]"},
        {"kernel", "Naive", "'naive'", "kernel", "'naive'"},
        {"work_group", "2x4", "'2x4'", "kernel", "'naive'"},
        {"launch", "host", "'host'", "launch", "'host'"},
        {"verify", "true", "true", "data", "[[19,22],[43,50]]"},
        {"format", "none", "'none'", "shape", "[2,2]"},
        {"store", "kept", "'kept'", "name", "'kept'"},
        {"async", "false", "false", "data", "[[19,22],[43,50]]"},
        {"timeout_ms", "200000", "2e5", "data", "[[19,22],[43,50]]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *name = cases[i].name, *field = cases[i].field, *expected = cases[i].expected;
        expect_field(post(text("%s=%s", name, cases[i].word), OPERANDS), field, expected);
        expect_field(post("", text(OPERANDS ", '%s': %s", name, cases[i].json)), field, expected);
        expect_field(post_as_part(name, cases[i].word), field, expected);
    }
}

TEST(a_bad_value_names_its_option)
{
    static const char *const cases[][2] = {
        {"alpha", "two"},     {"alpha", ""},         {"alpha", "1,2"},      {"beta", "1x"},         {"beta", "2"},
        {"trans_a", "maybe"}, {"dtype", "f8"},       {"out_dtype", "i32"},  {"activation", "tanh"}, {"top_k", "0"},
        {"top_k", "-1"},      {"top_k", "1.5"},      {"precision", "half"}, {"device", "fastest"},  {"kernel", "magic"},
        {"work_group", "16"}, {"work_group", "0x4"}, {"launch", "now"},     {"verify", "2"},        {"format", "xml"},
        {"ttl_s", "5"},       {"async", "soon"},     {"timeout_ms", "-5"},  {"alhpa", "2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *name = cases[i][0], *value = cases[i][1];
        expect_error(post(text("%s=%s", name, value), OPERANDS), 400, "bad_request", name);
        expect_error(post("", text(OPERANDS ", '%s': '%s'", name, value)), 400, "bad_request", name);
        expect_error(post_as_part(name, value), 400, "bad_request", name);
    }
}

TEST(an_option_may_repeat_only_with_the_same_value)
{
    expect_field(post("alpha=2&alpha=2", OPERANDS ", 'alpha': 2.0"), "data", "[[38,44],[86,100]]");
    expect_error(post("alpha=2&alpha=3", OPERANDS), 400, "bad_request", "alpha");
    expect_error(post("alpha=2", OPERANDS ", 'alpha': 3"), 400, "bad_request", "alpha");
    expect_error(post("", OPERANDS ", 'alpha': 2, 'alpha': 3"), 400, "bad_request", "alpha");
    expect_error(post("", OPERANDS ", 'Alpha': 2"), 400, "bad_request", "'Alpha'; it is spelled alpha");
    expect_error(post("transA=1", OPERANDS), 400, "bad_request", "spelled trans_a");
    expect_error(post("top-k=1", OPERANDS), 400, "bad_request", "spelled top_k");
}

TEST(scalars_as_people_type_them)
{
    expect_all(reply_tensor(post("alpha=1e+16", "'a': [[1]], 'b': [[1]]")), 1e16);
    expect_all(reply_tensor(post("alpha=1e%2B16", "'a': [[1]], 'b': [[1]]")), 1e16);
    const char *complex_operands = "'a': {'data': [[[1,2]]], 'dtype': 'c64'}, 'b': [[2]]";
    expect_field(post("alpha=3,-1", complex_operands), "data", "[[[10,10]]]");
    expect_field(post("alpha=%5B3,-1%5D", complex_operands), "data", "[[[10,10]]]");
    expect_field(post("", text("%s, 'alpha': [3, -1]", complex_operands)), "data", "[[[10,10]]]");
    expect_field(post("trans_a=conj", complex_operands), "data", "[[[2,-4]]]");
    expect_field(post("dtype=i64&alpha=9007199254740993", "'a': [[1]], 'b': [[1]]"), "data", "[[9007199254740993]]");
}

TEST(operands_promote_as_in_numpy)
{
    static const enum type cases[][3] = {
        {F16, F32, F32},  {F32, F64, F64},  {F16, BF16, F32}, {BF16, F64, F64}, {BF16, I8, F32},
        {F16, I8, F16},   {F16, I32, F64},  {F32, I32, F64},  {F32, I64, F64},  {F32, C64, C64},
        {F64, C64, C128}, {I32, C64, C128}, {I8, I8, I32},    {I8, I32, I32},   {I32, I64, I64},
    };
    struct daemon *daemon = shared_daemon();
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        const enum type *row = cases[i / 2];
        struct bytes body = JOIN(npy_encode(tensor_filled(row[i % 2], SHAPE(1, 2), 3)),
                                 npy_encode(tensor_filled(row[1 - i % 2], SHAPE(2, 1), -5)),
                                 npy_encode(tensor_filled(F64, SHAPE(1), 1)));
        struct reply reply = http_post(daemon, "/v1/matmul?kernel=naive", body);
        expect_same_tensor(reply_tensor(reply), tensor_filled(row[2], SHAPE(1, 1), -29));
    }
}

TEST(plain_numbers_take_the_other_operands_type)
{
    static const char *const cases[][3] = {
        {"f32", "0.5", "f32"}, {"f16", "2", "f16"},  {"i32", "2", "i32"},    {"i32", "0.5", "f64"},
        {"i8", "100", "i32"},  {"i8", "200", "f64"}, {"i64", "1e30", "f64"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *fields = text("'a': {'data': [[2]], 'dtype': '%s'}, 'b': [[%s]]", cases[i][0], cases[i][1]);
        expect_field(post("kernel=naive", fields), "dtype", text("'%s'", cases[i][2]));
    }
}

TEST(dtype_converts_the_operands)
{
    struct daemon *daemon = shared_daemon();
    uint64_t seed = 1;
    struct product sent = product_random(F64, 9, 11, 13, &seed);
    for (enum type type = F16; type <= C128; type++) {
        struct product converted = {.a = tensor_converted(sent.a, type), .b = tensor_converted(sent.b, type)};
        const char *path = text("/v1/matmul?kernel=naive&dtype=%s", types[type].name);
        expect_product(http_post(daemon, path, product_body(sent)), converted);
    }
}

TEST(integers_wrap)
{
    expect_field(post("dtype=i32", "'a': [[2147483647, 1]], 'b': [[1], [1]]"), "data", "[[-2147483648]]");
    expect_field(post("dtype=i64", "'a': [[4611686018427387904]], 'b': [[2]]"), "data", "[[-9223372036854775808]]");
    expect_field(post("dtype=i8", "'a': [[-128, -128]], 'b': [[-128], [-128]]"), "data", "[[32768]]");
}

TEST(a_conversion_that_loses_the_value_is_refused)
{
    expect_error(post("dtype=i32", "'a': [[1.5]], 'b': [[1]]"), 400, "bad_request", "1.5");
    expect_error(post("dtype=i8", "'a': [[1]], 'b': [[128]]"), 400, "bad_request", "128");
    expect_error(post("dtype=i32", "'a': [[1]], 'b': [[1]], 'c': [['NaN']]"), 400, "bad_request", "i32");
    expect_error(post("dtype=i32&alpha=0.5", OPERANDS), 400, "bad_request", "alpha");
    expect_error(post("dtype=i32&alpha=4294967296", OPERANDS), 400, "bad_request", "alpha");
    expect_error(post("dtype=i32", "'a': {'data': [[2.5]], 'dtype': 'f32'}, 'b': [[1]]"), 400, "bad_request", "2.5");
    expect_error(post("dtype=f32", "'a': {'data': [[[1,2]]], 'dtype': 'c64'}, 'b': [[1]]"), 400, "bad_request", "");
}

int main(void)
{
    return RUN_TESTS(
        cmocka_unit_test(options_work_in_the_query_the_json_and_the_form),
        cmocka_unit_test(a_bad_value_names_its_option), cmocka_unit_test(an_option_may_repeat_only_with_the_same_value),
        cmocka_unit_test(scalars_as_people_type_them), cmocka_unit_test(operands_promote_as_in_numpy),
        cmocka_unit_test(plain_numbers_take_the_other_operands_type), cmocka_unit_test(dtype_converts_the_operands),
        cmocka_unit_test(integers_wrap), cmocka_unit_test(a_conversion_that_loses_the_value_is_refused));
}
