/* Delimited text in the shapes that programs, spreadsheets and people give it. */
#include <stdio.h>

#include "unit/wire_checks.h"

#define PLAIN "f64 (2, 3) [[1.5,2,-3],[4,5000.25,6]]"

struct table_case {
    const char *query, *text, *expected;
};

static struct call put_of(const char *query, const char *text)
{
    return (struct call){.goal = DECODE_MATRIX, .query = text_of(query), .body = text_of(text)};
}

static void assert_read(struct table_case table)
{
    struct request request = assert_accepted(put_of(table.query, table.text));
    assert_view(operand_of(&request, OPERAND_A), table.expected);
    request_release(&request);
}

static void reads_one_matrix_however_it_is_written(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "1.5,2,-3\n4,5000.25,6\n",
        "\uFEFF1.5,2,-3\r\n4,5000.25,6",
        "1.5,2,-3\r4,5000.25,6\r",
        "\n1.5, 2, -3 \r\r\n \t\r\r\n4, 5000.25, +6\r\r\n",
        "1,5;2;-3\n4;5000,25;6\n",
        "1.5;2;-3\n4;5000.25;6\n",
        "1,5;2;\u22123\n4;5.000,25;6\n",
        "1,5;2;-3\n4;5 000,25;6\n",
        "1,5\t2\t-3\n4\t5\u00A0000,25\t6\n",
        "1.5;2;-3\n4;5'000.25;6\n",
        "\"1,5\",2,-3\n4,\"5000,25\",6\n",
        "1.5,2,-3\n4,\"5,000.25\",6\n",
        "\"1.5\",\"2\",\"-3\"\n\"4\",\"5000.25\",\"6\"\n",
        "   1.5e+00   2.0e+00  -3.0e+00\n   4.0E+00   5.00025e+03   6.\n",
        "1.5 2\t-3\n4\t 5000.25 6\n",
        "1.5|2|-3\n4|5000.25|6\n",
        "# made by hand; 1,2\n1.5 2 -3 # first\n# 7 8 9\n#no row\n4 5000.25 6\n# end",
        "x,y,z\n1.5,2,-3\n4,5000.25,6\n",
        "x [m],\"y, \"\"up\"\"\",\"z\nin two lines\"\n1.5,2,-3\n4,5000.25,6\n",
        "sep=;\nx;y;z\n1,5;2;-3\n4;5000,25;6\n",
        "Results\n1.5,2,-3\n4,5000.25,6\n",
        "\"Quoted\" title of 5\" disks\n\n1.5,2,-3\n4,5000.25,6\n",
        "Report;;\nYear;2024;\n31.12.2024;;\n;;\nx;y;z\n1,5;2;-3\n4;5000,25;6\n;;\n;;\n",
        "Run 7\n1.5 2 -3\n4 5000.25 6\n",
        "x,y,z,\n1.5,2,-3,\n4,5000.25,6,\n",
        ",,,\n,x,y,z\n,1.5,2,-3\n,4,5000.25,6\n",
        ",0,1,2\n0,1.5,2,-3\n1,4,5000.25,6\n",
        "\tx\ty\tz\nrow one\t1.5\t2\t-3\nrow 2\t4\t5000.25\t6\n",
        ",2019,2020,2021\nnorth,1.5,2,-3\n\"far\nsouth\",4,5000.25,6\n",
        ",x,y,z\n2024-01-01 10:00,1.5,2,-3\n2024-01-02 10:00,4,5000.25,6\n",
        "\"\",\"V1\",\"V2\",\"V3\"\n\"1\",1.5,2,-3\n\"2\",4,5000.25,6\n",
        "\"V1\" \"V2\" \"V3\"\n\"1\" 1.5 2 -3\n\"2\" 4 5000.25 6\n",
        ",x,y,z\n#ff0000,1.5,2,-3\n##ing,4,5000.25,6\n",
        "# made by hand\n,x,y,z\n\"# of bolts\",1.5,2,-3\n# a remark\nnuts,4,5000.25,6\n",
        ",x,y,z\n\",1.5,2,-3\n\",4,5000.25,6\n",
        ",a,a,b\n,x,y,x\n0,1.5,2,-3\n1,4,5000.25,6\n",
        ",x,y,z\na,1.5,2,-3\nb,4,5000.25,6\n,,,\n",
        "1.5,2,-3,\n4,5000.25,6,\n,,,\n",
        "1.5,2,-3\n4,5000.25,6\n,\n",
        "Title,,\n,,\n1.5,2,-3\n4,5000.25,6\n,,\n",
        "Title,,,\n,0,1,2\na,1.5,2,-3\nb,4,5000.25,6\n",
        "size,%,2nd\n1.5,2,-3\n4,5000.25,6\n",
        "\u9577\u3055,\u5E45,\u03B1\n1.5,2,-3\n4,5000.25,6\n",
        " 0.15D+01 2.d0 -3D0\n 4.0D+00 0.500025D+04 60.0D-01\n",
        "# Created by Octave 7\n# name: a\n# type: matrix\n# rows: 2\n# columns: 3\n 1.5 2 -3\n 4 5000.25 6\n\n\n",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_read((struct table_case){"", texts[i], PLAIN});
}

static void reads_each_shape_and_type(void **state)
{
    (void)state;
    static const struct table_case cases[] = {
        {"", "1,2,3", "f64 (1, 3) [[1,2,3]]"},
        {"", "1\r\r\n0\r\r\n# note\n1\n\n", "f64 (3, 1) [[1],[0],[1]]"},
        {"", "5\n", "f64 (1, 1) [[5]]"},
        {"", "\uFEFF-1.25D+02\r\n", "f64 (1, 1) [[-125]]"},
        {"", "5", "f64 () 5"},
        {"", "1,2\n3,4\n", "f64 (2, 2) [[1,2],[3,4]]"},
        {"", "1,1\n0.5,1.5\n", "f64 (2, 2) [[1,1],[0.5,1.5]]"},
        {"", "0.0,1.0\n0.5,1.5\n", "f64 (2, 2) [[0,1],[0.5,1.5]]"},
        {"", "2019,1.5\n2020,2.5\n", "f64 (2, 2) [[2019,1.5],[2020,2.5]]"},
        {"", "2019\n2020\n", "f64 (2, 1) [[2019],[2020]]"},
        {"", "x,y\n0,1\n1.5,2.5\n", "f64 (2, 2) [[0,1],[1.5,2.5]]"},
        {"", "hour,minute\n1,05\n", "f64 (1, 2) [[1,5]]"},
        {"header=true", "Sensor 1\n1.5\n2\n", "f64 (2, 1) [[1.5],[2]]"},
        {"header=true&row_names=true", "2 2\ncat 1.5 2\ndog 3 4\n", "f64 (2, 2) [[1.5,2],[3,4]]"},
        {"header=true&row_names=true", "Title,,\ncountry,2019,2020\nA,1.5,2.5\n", "f64 (1, 2) [[1.5,2.5]]"},
        {"row_names=true", "cat 0.1 0.2\n\" 0.3 0.4\ndog 0.5 0.6\n\" 0.7 0.8",
         "f64 (4, 2) [[0.1,0.2],[0.3,0.4],[0.5,0.6],[0.7,0.8]]"},
        {"row_names=true", "[PAD] 0.5\n# 1.5\ntotal 2.5\n#a 3.5\n", "f64 (4, 1) [[0.5],[1.5],[2.5],[3.5]]"},
        {"", ",r,g\n#ff0000,255,0\nblack,0,0\n#00ff00,0,255", "f64 (3, 2) [[255,0],[0,0],[0,255]]"},
        {"row_names=true", "#,1.5\n\"# of nuts\",2.5\n", "f64 (2, 1) [[1.5],[2.5]]"},
        {"row_names=true", "all 0.5 1.5\n", "f64 (1, 2) [[0.5,1.5]]"},
        {"", "my values\n1.5\n2\n", "f64 (2, 1) [[1.5],[2]]"},
        {"", ",0\n0,7\n1,8\n", "f64 (2, 1) [[7],[8]]"},
        {"", "id,x\n1,2\n", "f64 (1, 2) [[1,2]]"},
        {"", "1,234;2,345\n", "f64 (1, 2) [[1.234,2.345]]"},
        {"", "nan,-Inf\nTRUE,False\n", "f64 (2, 2) [[\"NaN\",\"-Infinity\"],[1,0]]"},
        {"dtype=i64", "9007199254740993,2.0e+00\n", "i64 (1, 2) [[9007199254740993,2]]"},
        {"dtype=f32", "1.00000005960464477539062500001;1\n", "f32 (1, 2) [[1.0000001,1]]"},
        {"dtype=c64", "1 2\n", "c64 (1, 2) [[[1,0],[2,0]]]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_read(cases[i]);
}

static void asks_about_what_is_ambiguous(void **state)
{
    (void)state;
    static const struct table_case cases[] = {
        {"header=true", "0,1\n1.5,2\n", "f64 (1, 2) [[1.5,2]]"},
        {"header=false", "0,1\n1,0\n", "f64 (2, 2) [[0,1],[1,0]]"},
        {"header=true", "0\n1.5\n", "f64 (1, 1) [[1.5]]"},
        {"header=true", ",2019,2020\n1,2,3\n", "f64 (1, 2) [[2,3]]"},
        {"header=true", "\"2019\",\"2020\"\n1,2\n", "f64 (1, 2) [[1,2]]"},
        {"header=true", "x,y,2020\n1,2,3\n", "f64 (1, 3) [[1,2,3]]"},
        {"header=true", "5%,10%\n1,2\n", "f64 (1, 2) [[1,2]]"},
        {"row_names=true", "name,x\nfirst,2\n", "f64 (1, 1) [[2]]"},
        {"row_names=true", "a,1,2\nb,3,4\n", "f64 (2, 2) [[1,2],[3,4]]"},
        {"row_names=true", "V1 V2\n1 7 8\n2 9 10\n", "f64 (2, 2) [[7,8],[9,10]]"},
        {"row_names=true", "Unnamed: 0,x\n0,1.5\n1,3.5\n2,2.5", "f64 (3, 1) [[1.5],[3.5],[2.5]]"},
        {"row_names=true", "rownames,x\n1,1.5\n2,3.5\n3,2.5", "f64 (3, 1) [[1.5],[3.5],[2.5]]"},
        {"row_names=false", "index,x\n1.5,2\n", "f64 (1, 2) [[1.5,2]]"},
        {"row_names=true", "#ff0000,255,0\n000000,0,0\n", "f64 (2, 2) [[255,0],[0,0]]"},
        {"row_names=false", "1 2\n#7 8\n3 4\n", "f64 (2, 2) [[1,2],[3,4]]"},
        {"header=true", "0,1,2\n3,9,4\n7,1,5", "f64 (2, 3) [[3,9,4],[7,1,5]]"},
        {"header=true", "0\n915793\n-732183", "f64 (2, 1) [[915793],[-732183]]"},
        {"header=true", "2019,2020,2021\n1.5,2.5,3.5", "f64 (1, 3) [[1.5,2.5,3.5]]"},
        {"header=true", "2020,2010\n15,25\n", "f64 (1, 2) [[15,25]]"},
        {"header=true", "2019\n1.5\n", "f64 (1, 1) [[1.5]]"},
        {"header=true", "400,410,420\n0.5,0,0.25\n", "f64 (1, 3) [[0.5,0,0.25]]"},
        {"header=true", ",0.25,0.75\na,1,2\n", "f64 (1, 2) [[1,2]]"},
        {"decimal=comma", "0,05\n2,00\n3,07", "f64 (3, 1) [[0.05],[2],[3.07]]"},
        {"decimal=point", "0,05\n2,00\n", "f64 (2, 2) [[0,5],[2,0]]"},
        {"decimal=comma", "-0,5\n2,5\n", "f64 (2, 1) [[-0.5],[2.5]]"},
        {"decimal=comma", "0,548813503927325\n", "f64 (1, 1) [[0.548813503927325]]"},
        {"decimal=comma", "1,5\n2\n", "f64 (2, 1) [[1.5],[2]]"},
        {"decimal=comma", "\"x\"\n1,5\n2,5\n", "f64 (2, 1) [[1.5],[2.5]]"},
        {"decimal=comma", "Preis in EUR\n1,50\n", "f64 (1, 1) [[1.5]]"},
        {"row_names=false", "t,x\n,kg\n1,2\n", "f64 (1, 2) [[1,2]]"},
        {"decimal=comma", "wert\n1,5\n3,5\n", "f64 (2, 1) [[1.5],[3.5]]"},
        {"decimal=comma", "1.234;2\n", "f64 (1, 2) [[1234,2]]"},
        {"decimal=point", "1,234\t2\n", "f64 (1, 2) [[1234,2]]"},
        {"decimal=comma", "1,5 2,5\n", "f64 (1, 2) [[1.5,2.5]]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char option[32];
        snprintf(option, sizeof option, "%.*s=", (int)strcspn(cases[i].query, "="), cases[i].query);
        assert_refused(put_of("", cases[i].text), ERROR_BAD_REQUEST, option);
        assert_read(cases[i]);
    }
}

static void names_the_cell_that_is_wrong(void **state)
{
    (void)state;
    static const struct table_case cases[] = {
        {"", "1,,3\n4,5,6\n", "empty cell at line 1, column 2"},
        {"", ",2,3\n4,5,6\n", "line 1 of matrix begins with an empty cell"},
        {"", ",NA,3\n4,5,6\n", "line 1 of matrix begins with an empty cell"},
        {"", "a,b\n1,2\n,\n", "empty cell at line 3, column 1"},
        {"", ",\n1,2\n", "empty cell at line 1, column 1"},
        {"", "\"\"\n1\n", "empty cell at line 1, column 1"},
        {"", "1\t2\n\t\n3\t4\n", "empty cell at line 2, column 1"},
        {"", "1\n\n3\n", "empty cell at line 2, column 1"},
        {"", ",a,b\nnorth,,\nsouth,1,2\n", "empty cell at line 2, column 2"},
        {"", ",a,b\nnorth,NA,NA\nsouth,1,2\n", "'NA' at line 2, column 2"},
        {"row_names=true", "north,NA,NA\nsouth,1,2\n", "'NA' at line 1, column 2"},
        {"row_names=true", "north,1\nsouth,1,2\n", "ragged: line 1"},
        {"", "x\nabout 3.5\n4\n", "'about' at line 2"},
        {"", "x\n\uFF13.\uFF15\n4\n", "at line 2"},
        {"", "name,x\nnorth,1\n",
         "'north' at line 2, column 1, which is not a number; if the first column holds names"},
        {"", "--\n1\n2\n", "'--' at line 1"},
        {"", "1.#INF\n1\n2\n", "'1.#INF' at line 1"},
        {"", "-1.#IND,\u2014\n1,2\n", "'-1.#IND' at line 1"},
        {"", "#N/A\n1\n#N/A\n", "'#N/A' at line 1"},
        {"", ",a,a\n,1,2\n0,1.5,2.5\n1,3.5,4.5", "line 2 of matrix may be a second header"},
        {"header=true", "a,a\n1,2\n1.5,2.5\n", "line 2 of matrix may be a second header"},
        {"row_names=true", ",,x\na,1,1.5\n", "several columns of row names"},
        {"", ",Unnamed: 0,x\n0,0,1.5\n", "several columns of row names"},
        {"row_names=true", "country,2019,2020\nA,1.5,2.5", "header=true"},
        {"row_names=true", "item,n\nbolts,1\nnuts,3\nTotal,4", "line 4, is named 'Total'"},
        {"", ",n\nbolts,1\n\"All\",1\n# end\n", "line 3, is named 'All'"},
        {"", ",a,b\nnorth,1,2\n# east,3,4\nsouth,5,6\n", "'# east' at line 3, column 1, which may begin a comment"},
        {"row_names=true", "# of bolts\t1\nnuts\t2\n", "'# of bolts' at line 1, column 1, which may begin a comment"},
        {"", "2 3\ncat 1.5 2 3\ndog 4 5 6\n", "row_names=true if the first column holds names, and header=true"},
        {"", "1,2,3\r\n\r\n4,5,\r\n", "empty cell at line 3, column 3"},
        {"", "1\t\t3\n4\t5\t6\n", "empty cell at line 1, column 2"},
        {"", "x,y\n,\n1,2\n", "empty cell at line 2, column 1"},
        {"", "x,y\n1,2\n,\n3,4\n", "empty cell at line 3, column 1"},
        {"", "x,y,z\n1,2,\n3,4,\n", "empty cell at line 2, column 3"},
        {"", "x,y\n,1\n,2\n", "empty cell at line 2, column 1"},
        {"", "x\n1\n\"\"\n", "empty cell at line 3, column 1"},
        {"", "1,x,3\n4,5,6\n", "'x' at line 1, column 2"},
        {"", "x,2,3\n4,5,6\n", "'x' at line 1, column 1"},
        {"", "NA,NA\n1,2\n", "'NA' at line 1, column 1"},
        {"", "x,y\nn.d.,n.d.\n1,2\n", "line 2"},
        {"", "1,2\n#DIV/0!,4\n", "'#DIV/0!' at line 2, column 1"},
        {"", "1,2\n#####,4\n", "'#####' at line 2, column 1"},
        {"", "1+2i,3+4i\n5,6\n", "'1+2i' at line 1, column 1"},
        {"", "1,2\n3,4\nTotal,6\n", "'Total' at line 3, column 1"},
        {"", "1,2\n3,\"4\n", "'\"4' at line 2, column 2"},
        {"", "1,5;2\n3.5;4\n", "'3.5' at line 2, column 1"},
        {"", "1;2;3\n4,5,6\n7,8,9\n", "'1;2;3' at line 1"},
        {"", "1,2,3\n4,5\n", "ragged: line 2"},
        {"", "1,2\n3,4,5\n", "ragged: line 1"},
        {"", "x,y\n", "no rows"},
        {"", "# nothing here\n", "no rows"},
        {"header=false", "x,y\n1,2\n", "'x' at line 1, column 1"},
        {"header=true", "1,2\n", "no rows below"},
        {"dtype=i8", "1,300\n", "'300' at line 1, column 2, which i8 cannot hold"},
        {"key=x", "1,2\n", "neither"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(put_of(cases[i].query, cases[i].text), ERROR_BAD_REQUEST, cases[i].expected);
    assert_refused(put_of("", "# Created by Octave 7\n# name: a\n# type: diagonal matrix\n1\n1\n"),
                   ERROR_UNSUPPORTED_MEDIA, "csvwrite");
    struct call by_curl = put_of("", "1,23,4");
    by_curl.content_type = "application/x-www-form-urlencoded";
    assert_refused(by_curl, ERROR_BAD_REQUEST, "--data-binary");
}

static void a_lone_number_follows_its_content_type(void **state)
{
    (void)state;
    static const struct {
        const char *content_type, *text, *expected;
    } cases[] = {{"text/csv", "5", "f64 (1, 1) [[5]]"}, {"application/json", "5\n", "f64 () 5"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct call call = put_of("", cases[i].text);
        call.content_type = cases[i].content_type;
        struct request request = assert_accepted(call);
        assert_view(operand_of(&request, OPERAND_A), cases[i].expected);
        request_release(&request);
    }
}

static void numbers_take_the_other_operands_type(void **state)
{
    (void)state;
    static const struct table_case cases[] = {
        {"b=w", "1,2\n", "f32 (1, 2) [[1,2]]"},
        {"b=counts", "1,2,3\n", "i8 (1, 3) [[1,2,3]]"},
        {"b=counts", "1,2,3.5\n", "f64 (1, 3) [[1,2,3.5]]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct decoded decoded;
        assert_true(
            decode_call(&(struct call){.query = text_of(cases[i].query), .body = text_of(cases[i].text)}, &decoded));
        assert_false(decoded.was_quick);
        assert_view(operand_of(&decoded.request, OPERAND_A), cases[i].expected);
        request_release(&decoded.request);
    }
}

/* A long first row above many short ones would ask for the product of the two. */
static void takes_memory_in_proportion_to_the_text(void **state)
{
    (void)state;
    struct buffer text = {0};
    for (int i = 0; i < 40000; i++)
        append_text(&text, text_of(i < 20000 ? "1," : "2\n"));
    struct counting_allocator memory = counting_allocator(5 * text.length);
    assert_refused((struct call){.goal = DECODE_MATRIX, .body = buffer_text(&text), .allocator = &memory.allocator},
                   ERROR_BAD_REQUEST, "ragged: line 2");
    buffer_clear(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_one_matrix_however_it_is_written),
        cmocka_unit_test(reads_each_shape_and_type),
        cmocka_unit_test(asks_about_what_is_ambiguous),
        cmocka_unit_test(names_the_cell_that_is_wrong),
        cmocka_unit_test(a_lone_number_follows_its_content_type),
        cmocka_unit_test(numbers_take_the_other_operands_type),
        cmocka_unit_test(takes_memory_in_proportion_to_the_text),
    };
    return cmocka_run_group_tests_name("wire_csv", tests, NULL, NULL);
}
