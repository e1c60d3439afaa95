/* Options, their defaults and conflicts, and the choice of a reply's format. */
#include "ops/table.h"
#include "unit/wire_checks.h"

static struct call call_with(const struct operation *operation, const char *query)
{
    return (struct call){
        .operation = operation, .query = text_of(query), .body = BYTES("{\"a\": [[1]], \"b\": [[2]]}")};
}

/* With no operands, and nothing to release. */
struct asked {
    struct request request;
    struct step step;
    bool is_verified;
};

static struct asked options_of(struct call call)
{
    struct asked asked = {.request = assert_accepted(call)};
    if (asked.request.graph.step_count > 0)
        asked.step = *asked.request.graph.steps;
    asked.is_verified = asked.request.graph.is_verified;
    request_release(&asked.request);
    return asked;
}

static void reads_every_option(void **state)
{
    (void)state;
    struct asked asked = options_of(
        call_with(&einsum_operation,
                  "equation=ij, jk&alpha=1e 16&trans_a=1&trans_b=CONJ&dtype=BFloat16&out_dtype=f32&activation=gelu&"
                  "precision=tf32&device=3&kernel=naive&work_group=16x4&launch=device&verify&async=True&"
                  "format=base64&store=out.v2&ttl_s=1.5&timeout_ms=250&&"));
    assert_ptr_equal(asked.step.operation, &einsum_operation);
    assert_string_equal(asked.step.own_text, "ij, jk");
    assert_true(asked.step.alpha.re == 1e16 && scalar_is_zero(asked.step.beta));
    assert_true(asked.step.trans_a == TRANSPOSE_SWAP && asked.step.trans_b == TRANSPOSE_CONJUGATE);
    assert_true(asked.step.dtype == DTYPE_BF16 && asked.step.out_dtype == DTYPE_F32);
    assert_true(asked.step.activation == ACTIVATION_GELU && asked.step.method.precision == PRECISION_TF32);
    assert_true(asked.request.device_choice == DEVICE_CHOICE_ID && asked.request.device_id == 3);
    assert_true(asked.step.method.family == FAMILY_NAIVE && asked.step.method.device_launch);
    assert_true(asked.step.method.work_group[0] == 16 && asked.step.method.work_group[1] == 4);
    assert_true(asked.is_verified && asked.request.async && asked.request.format == FORMAT_BASE64);
    assert_string_equal(asked.step.store, "out.v2");
    assert_true(asked.step.ttl_s == 1.5 && asked.request.timeout_ms == 250);

    asked = options_of(call_with(&add_operation, "dtype=i8&top_k=5&device=GPU"));
    assert_true(asked.step.alpha.integer == 1 && asked.step.beta.integer == 1 && asked.step.out_dtype == DTYPE_I32);
    assert_true(asked.step.top_k == 5 && asked.request.device_choice == DEVICE_CHOICE_GPU);

    asked = options_of(call_with(&add_operation, "dtype=c64&alpha=1,-2&beta=[ 0.5, 1e 1 ]"));
    assert_true(asked.step.alpha.re == 1 && asked.step.alpha.im == -2 && asked.step.beta.re == 0.5 &&
                asked.step.beta.im == 10);
}

static void an_option_may_repeat_its_value(void **state)
{
    (void)state;
    struct call call = {.query = BYTES("alpha=9007199254740993&dtype=int64&b=counts&verify=1"),
                        .body = BYTES("{\"a\": [1], \"b\": \"counts\", \"alpha\": 9007199254740993.0, "
                                      "\"dtype\": \"i64\", \"verify\": true, \"top_k\": null}")};
    assert_int_equal(options_of(call).step.alpha.integer, 9007199254740993);
    call.query = BYTES("alpha=9007199254740992");
    assert_refused(call, ERROR_BAD_REQUEST, "alpha is given twice");
    call.query = BYTES("b=w");
    assert_refused(call, ERROR_BAD_REQUEST, "b is given twice");
}

static void names_a_bad_option(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"transa=1", "unknown option 'transa'"},
        {"equation=i,i", "'equation' does not apply"},
        {"alpha=two", "alpha must be a number"},
        {"alpha=1 2", "alpha must be a number"},
        {"alpha", "alpha must be a number"},
        {"trans_a=2", "true, false or conj"},
        {"dtype=u8", "dtype must be"},
        {"out_dtype=f32", "out_dtype cannot be f32"},
        {"top_k=0", "top_k must be"},
        {"top_k=1&dtype=c64", "no order"},
        {"beta=1", "no c to multiply"},
        {"activation=relu&dtype=c64", "activation needs a real"},
        {"top_k=1&store=x", "top_k cannot be used with store"},
        {"activation=relu&dtype=i32", "real floating-point"},
        {"device=-1", "device must be"},
        {"work_group=16", "like 16x16"},
        {"work_group=0x4", "like 16x16"},
        {"store=../x", "not a matrix name"},
        {"store=x&store=y", "store is given twice"},
        {"ttl_s=1", "ttl_s needs store"},
        {"timeout_ms=inf", "timeout_ms must be"},
        {"dtype=i8&alpha=2147483648", "which i32 cannot hold"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(call_with(&matmul_operation, cases[i][0]), ERROR_BAD_REQUEST, cases[i][1]);
    assert_refused(call_with(&einsum_operation, ""), ERROR_BAD_REQUEST, "equation is missing");
    assert_refused(call_with(&add_operation, "c=w"), ERROR_BAD_REQUEST, "no 'c'");
    assert_refused((struct call){.query = BYTES("store=x\0y")}, ERROR_BAD_REQUEST, "store must be");
}

static void chooses_the_format(void **state)
{
    (void)state;
    static const struct {
        const char *query, *accept;
        enum format format;
    } cases[] = {
        {"", NULL, FORMAT_JSON},
        {"", "text/html, */*;q=0.8", FORMAT_JSON},
        {"", "Application/X-NPY", FORMAT_NPY},
        {"", "application/json;q=0.5, application/octet-stream", FORMAT_RAW},
        {"", "application/x-npy, application/json", FORMAT_JSON},
        {"", "application/x-npy; q=0", FORMAT_JSON},
        {"format=raw", "application/json", FORMAT_RAW},
        {"store=x", "application/json", FORMAT_NONE},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct call call = call_with(&matmul_operation, cases[i].query);
        call.accept = cases[i].accept;
        assert_int_equal(options_of(call).request.format, cases[i].format);
    }
    assert_int_equal(options_of((struct call){.goal = DECODE_DOWNLOAD}).request.format, FORMAT_NPY);
    assert_int_equal(options_of((struct call){.query = BYTES("a=w&b=w")}).request.format, FORMAT_JSON);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_option),
        cmocka_unit_test(an_option_may_repeat_its_value),
        cmocka_unit_test(names_a_bad_option),
        cmocka_unit_test(chooses_the_format),
    };
    return cmocka_run_group_tests_name("wire_options", tests, NULL, NULL);
}
