/* Bodies that carry bytes: .npy files, raw elements and multipart forms. */
#include "unit/wire_checks.h"

#define HEADER(descr, order, shape) "{'descr': '" descr "', 'fortran_order': " order ", 'shape': " shape ", }"
#define PART(name) "--X\r\nContent-Disposition: form-data; name=\"" name "\"\r\n\r\n"
#define FORM "multipart/form-data; boundary=X"

static void reads_npy_as_writers_write_it(void **state)
{
    (void)state;
    const struct {
        const char *header;
        struct text data;
        const char *view, *stored_as;
    } cases[] = {
        {HEADER("<f4", "False", "(2,)"), BYTES("\0\0\x80\x3F\0\0\0\xC0"), "f32 (2,) [1,-2]", "f32"},
        {HEADER(">f8", "False", "()"), BYTES("\x3F\xF8\0\0\0\0\0\0"), "f64 () 1.5", "f64"},
        {HEADER(">c8", "False", "(1,)"), BYTES("\x3F\x80\0\0\x40\0\0\0"), "c64 (1,) [[1,2]]", "c64"},
        {HEADER("|i1", "True", "(2, 3)"), BYTES("\1\2\3\4\5\6"), "i8 (2, 3) [[1,3,5],[2,4,6]]", "i8"},
        {HEADER("<V2", "False", "(1,)"), BYTES("\xC0\x3F"), "bf16 (1,) [1.5]", "bf16"},
        {HEADER("|V2", "False", "(1,)"), BYTES("\xC0\x3F"), "bf16 (1,) [1.5]", "bf16"},
        {HEADER("|b1", "False", "(2L,)"), BYTES("\0\xFF"), "bool (2,) [0,1]", "i64"},
        {HEADER("<f2", "False", "(0, 5)"), BYTES(""), "f16 (0, 5) []", "f16"},
        {"{\"shape\":(1,1),\"fortran_order\":False,\"descr\":\">u2\"}", BYTES("\1\2"), "u16 (1, 1) [[258]]", "i64"},
    };
    for (size_t i = 0; i < 3 * COUNT_OF(cases); i++) {
        struct buffer body = {0};
        append_npy(&body, 1 + i % 3, cases[i / 3].header, i * 17, cases[i / 3].data);
        struct request request = assert_accepted((struct call){.goal = DECODE_MATRIX, .body = buffer_text(&body)});
        assert_view(operand_of(&request, OPERAND_A), cases[i / 3].view);
        assert_string_equal(dtype_name(dtype_of(&request)), cases[i / 3].stored_as);
        request_release(&request);
        buffer_clear(&body);
    }
}

static void refuses_bad_npy_before_allocating(void **state)
{
    (void)state;
    static const struct {
        const char *header;
        enum error_code code;
        const char *detail;
    } cases[] = {
        {HEADER("<f4", "False", "(1000, 1000)"), ERROR_BAD_REQUEST, "cut short"},
        {HEADER("<f4", "False", "(4294967296, 4294967296)"), ERROR_TOO_LARGE, "max_body"},
        {HEADER("<f4", "False", "(99999999999999999999,)"), ERROR_BAD_REQUEST, "sizes from 0"},
        {HEADER("<f4", "False", "(-1,)"), ERROR_BAD_REQUEST, "sizes from 0"},
        {HEADER("<f4", "False", "(1,1,1,1,1,1,1,1,1)"), ERROR_BAD_REQUEST, "8 axes"},
        {HEADER("<f4", "0", "(1,)"), ERROR_BAD_REQUEST, "True or False"},
        {HEADER("|O", "False", "(1,)"), ERROR_UNSUPPORTED_MEDIA, "pickled"},
        {HEADER("<U3", "False", "(1,)"), ERROR_UNSUPPORTED_MEDIA, "'<U3'"},
        {"{'descr': [('x', '<f4')]}", ERROR_UNSUPPORTED_MEDIA, "structured"},
        {"{'descr': '<f4', 'shape': (1,)}", ERROR_BAD_REQUEST, "fortran_order"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer body = {0};
        struct counting_allocator memory = counting_allocator(SIZE_MAX);
        append_npy(&body, 1, cases[i].header, 0, BYTES("abcd"));
        struct call call = {.body = buffer_text(&body)};
        assert_refused(call, cases[i].code, cases[i].detail);
        call.allocator = &memory.allocator;
        assert_false(decode_call(&call, &(struct decoded){0}));
        assert_int_equal(memory.calls, 0);
    }
}

static void holds_the_npy_header_limit(void **state)
{
    (void)state;
    const char *header = HEADER("|i1", "False", "()");
    for (size_t over = 0; over <= 1; over++) {
        struct buffer body = {0};
        struct decoded decoded;
        append_npy(&body, 2, header, 65535 - strlen(header) + over, BYTES("x"));
        assert_int_equal(decode_call(&(struct call){.goal = DECODE_MATRIX, .body = buffer_text(&body)}, &decoded),
                         !over);
        assert_int_equal(decoded.err.code, over ? ERROR_TOO_LARGE : ERROR_NONE);
        request_release(&decoded.request);
        buffer_clear(&body);
    }
}

static void npy_files_fill_the_unnamed_operands(void **state)
{
    (void)state;
    struct buffer body = {0};
    append_npy(&body, 1, HEADER("|i1", "False", "(0,)"), 0, BYTES(""));
    append_npy(&body, 1, HEADER("|u1", "False", "(2,)"), 0, BYTES("\7\10"));
    struct counting_allocator memory = counting_allocator(SIZE_MAX);
    struct call call = {.query = BYTES("b=w"), .body = buffer_text(&body)};
    struct request request = assert_accepted(call);
    assert_view(operand_of(&request, OPERAND_A), "i8 (0,) []");
    assert_view(operand_of(&request, OPERAND_C), "u8 (2,) [7,8]");
    assert_true(request.format == FORMAT_NPY && dtype_of(&request) == DTYPE_F32 && request.graph.steps->beta.re == 1);
    request_release(&request);

    struct decoded decoded;
    call.allocator = &memory.allocator;
    assert_true(decode_call(&call, &decoded) && decoded.was_quick);
    assert_int_equal(memory.total_bytes, 2); /* the data and nothing else */
    request_release(&decoded.request);

    call.max_body_bytes = (int64_t)body.length - 1;
    assert_refused(call, ERROR_TOO_LARGE, "max_body");
    assert_refused((struct call){.goal = DECODE_MATRIX, .body = call.body}, ERROR_BAD_REQUEST, "more .npy files");
    assert_refused((struct call){.body = {call.body.at, call.body.end - 1}}, ERROR_BAD_REQUEST, "b is cut short");
    assert_refused((struct call){.body = {call.body.at, call.body.at + 8}}, ERROR_BAD_REQUEST, "a is cut short");
    append_text(&body, BYTES("\n"));
    assert_refused((struct call){.body = buffer_text(&body)}, ERROR_BAD_REQUEST, "needs 2 bytes, but its file has 3");
    buffer_clear(&body);
}

static void reads_raw_bodies(void **state)
{
    (void)state;
    struct call call = {.query = BYTES("m=1&n=2&k=3&dtype=i8&trans_b=true"), .body = BYTES("\1\2\3\4\5\6\7\10\11")};
    struct request request = assert_accepted(call);
    assert_view(operand_of(&request, OPERAND_A), "i8 (1, 3) [[1,2,3]]");
    assert_view(operand_of(&request, OPERAND_B), "i8 (2, 3) [[4,5,6],[7,8,9]]");
    assert_true(request.format == FORMAT_RAW && !view_is_present(operand_of(&request, OPERAND_C)));
    request_release(&request);

    request = assert_accepted((struct call){.query = BYTES("m=1&n=1&k=0&dtype=i8"), .body = BYTES("\0\1\0\0")});
    assert_view(operand_of(&request, OPERAND_B), "i8 (0, 1) []");
    assert_view(operand_of(&request, OPERAND_C), "i32 (1, 1) [[256]]");
    request_release(&request);

    request = assert_accepted((struct call){.query = BYTES("m=2&n=1&k=3&dtype=i8&a=w"), .body = BYTES("\1\2\3")});
    assert_view(operand_of(&request, OPERAND_B), "i8 (3, 1) [[1],[2],[3]]");
    request_release(&request);
}

static void refuses_raw_bodies_of_the_wrong_size(void **state)
{
    (void)state;
    struct call call = {.query = BYTES("m=1&n=1&k=2&dtype=i8"), .body = BYTES("abc")};
    assert_refused(call, ERROR_BAD_REQUEST, "has 3 bytes, but its sizes and dtype call for 4, or 8");
    call.body = BYTES("abcdefghi");
    assert_refused(call, ERROR_BAD_REQUEST, "has 9 bytes");
    call.query = BYTES("m=4294967296&n=4294967296&k=4294967296&dtype=f32");
    assert_refused(call, ERROR_TOO_LARGE, "max_body");
    call.query = BYTES("m=4294967296&n=4294967296&k=0&dtype=f32");
    assert_refused(call, ERROR_BAD_REQUEST, "has 9 bytes");
    call.query = BYTES("m=1&k=1");
    assert_refused(call, ERROR_BAD_REQUEST, "missing: n dtype");
    call.query = BYTES("m=5&n=3&k=3&dtype=i8&a=w");
    assert_refused(call, ERROR_SHAPE_MISMATCH, "a has the shape (2, 3), but the raw body's sizes call for (5, 3)");
}

static void reads_multipart_bodies(void **state)
{
    (void)state;
    struct buffer body = {0};
    append_text(&body, BYTES("preamble\r\n" PART(
                           "c") "[0.1]\r\n--X \r\ncontent-type: x/y\r\n"
                                "content-disposition: form-data; filename=\"x; name=b\"; name=a\r\n\r\n"));
    append_npy(&body, 1, HEADER("|i1", "False", "(10,)"), 0, BYTES("\r\n--Y\r\r\n-\r"));
    append_text(&body, BYTES("\r\n" PART("b") "w\n\r\n" PART("alpha") "3\r\n--X--\r\nepilogue"));
    struct request request = assert_accepted((struct call){
        .content_type = "Multipart/Form-Data; boundary=\"X\"; charset=utf-8", .body = buffer_text(&body)});
    assert_view(operand_of(&request, OPERAND_A), "i8 (10,) [13,10,45,45,89,13,13,10,45,13]");
    assert_view(operand_of(&request, OPERAND_B), "f32 (2, 3) [[0,1,2],[3,4,5]]");
    assert_view(operand_of(&request, OPERAND_C), "f32 (1,) [0.1]");
    assert_true(request.graph.steps->alpha.re == 3 && request.format == FORMAT_NPY);
    request_release(&request);
    buffer_clear(&body);

    request = assert_accepted(
        (struct call){.content_type = FORM, .body = BYTES(PART("a") "[1]\r\n" PART("b") "\"w\"\r\n--X--")});
    assert_int_equal(request.format, FORMAT_JSON);
    request_release(&request);
}

static void names_the_fault_in_a_multipart_body(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"--Y\r\n", "does not contain the boundary"},
        {PART("a") "[1]\r\n" PART("b") "[1]", "ends before its closing boundary"},
        {PART("a") "[1]\r\n" PART("a") "[1]\r\n--X--", "a is given twice"},
        {PART("a") "\r\n--X--", "the part a is empty"},
        {PART("a") "\x93NUMPY\r\n--X--", "a is cut short"},
        {PART("file") "[1]\r\n--X--", "unknown option 'file'"},
        {PART("m") "1\r\n--X--", "belongs in the query"},
        {"--X\r\n\r\n[1]\r\n--X--", "no name"},
        {"--XY\r\n\r\n[1]\r\n--X--", "followed by other text"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused((struct call){.content_type = FORM, .body = text_of(cases[i][0])}, ERROR_BAD_REQUEST,
                       cases[i][1]);
    assert_refused((struct call){.content_type = "multipart/form-data"}, ERROR_BAD_REQUEST, "no boundary");
    assert_refused((struct call){.content_type = FORM, .body = BYTES(PART("a") "\x89HDF\r\n--X--")},
                   ERROR_UNSUPPORTED_MEDIA, "a is an HDF5 file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_npy_as_writers_write_it),
        cmocka_unit_test(refuses_bad_npy_before_allocating),
        cmocka_unit_test(holds_the_npy_header_limit),
        cmocka_unit_test(npy_files_fill_the_unnamed_operands),
        cmocka_unit_test(reads_raw_bodies),
        cmocka_unit_test(refuses_raw_bodies_of_the_wrong_size),
        cmocka_unit_test(reads_multipart_bodies),
        cmocka_unit_test(names_the_fault_in_a_multipart_body),
    };
    return cmocka_run_group_tests_name("wire_binary", tests, NULL, NULL);
}
