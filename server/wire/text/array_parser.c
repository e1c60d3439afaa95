/* Parses nested arrays in two passes. The first scans brackets to find the shape; the second reads each number. */
#include "wire/text/array_parser.h"

#include <stdio.h>

#include "base/number.h"
#include "wire/text/json.h"
#include "wire/text/literal.h"

enum { MAX_DEPTH = VIEW_MAX_AXES + 1 }; /* [re, im] pairs add one */

struct parser {
    struct text rest;
    const char *operand;
    int depth;
    int64_t extents[MAX_DEPTH]; /* those of the first array at each level */
    int64_t index[MAX_DEPTH];
    enum dtype dtype;
    void *numbers;
    int64_t count, capacity;
    bool misfit;
    struct error *err;
};

static int64_t count_first_row(struct text text)
{
    if (text_starts_with(text, "]"))
        return 0;
    const char *end = memchr(text.at, ']', text_length(text));
    int64_t count = 1;
    for (const char *at = text.at; end && (at = memchr(at, ',', (size_t)(end - at))); at++)
        count++;
    return count;
}

/* Finds the shape from the first array at each level. Returns false if there are too many levels. */
static bool measure(struct parser *parser)
{
    struct text text = parser->rest;
    for (; text_take(&text, "["); text_skip_space(&text)) {
        if (parser->depth == MAX_DEPTH)
            return false;
        parser->extents[parser->depth++] = 1;
    }
    if (parser->depth == 0)
        return true;
    int level = parser->depth;
    int first_arrays_open = level;
    for (const char *at = text.at; level > 0 && (at = strpbrk(at, "[]")) && at < text.end; at++) {
        if (*at == '[' && level == first_arrays_open)
            parser->extents[level - 1]++;
        level += *at == '[' ? 1 : -1;
        if (level < first_arrays_open)
            first_arrays_open = level;
    }
    parser->extents[parser->depth - 1] = count_first_row(text);
    return true;
}

struct text_place {
    char text[32 + MAX_DEPTH * (NUMBER_INTEGER_MAX_CHARS + 2)];
};

/* Names an element or a row for a message, such as "a[1][0]". */
static struct text_place place_of(const char *operand, const int64_t *index, int levels)
{
    struct text_place place = {{0}};
    char *at = mempcpy(place.text, operand, strnlen(operand, 31));
    for (int level = 0; level < levels; level++)
        at += snprintf(at, NUMBER_INTEGER_MAX_CHARS + 3, "[%lld]", (long long)index[level]);
    return place;
}

static struct text next_token(struct text text)
{
    struct text token = {text.at, text.at + !text_is_empty(text)};
    while (token.end < text.end && *token.end != ',' && *token.end != ']' && !is_space(*token.end))
        token.end++;
    return token;
}

static bool unexpected(const struct parser *parser, const char *relation, int levels, const char *wanted)
{
    if (!json_check_not_typed_array(parser->rest, parser->operand, parser->err))
        return false;
    if (text_starts_with(parser->rest, "]") && levels > 0)
        return bad_request(parser->err, "%s has a comma before its closing bracket",
                           place_of(parser->operand, parser->index, levels - 1).text);
    return bad_request(parser->err, "expected %s %s %s, but found '%.*s'", wanted, relation,
                       place_of(parser->operand, parser->index, levels).text, TEXT_QUOTED(next_token(parser->rest)));
}

/* The fast path. Returns the end of the number, or NULL to leave it to read_any_number(). */
static inline const char *read_plain_number(const struct parser *parser)
{
    struct text text = parser->rest;
    if (parser->count >= parser->capacity || !literal_is_decimal(text))
        return NULL;
    if (parser->dtype == DTYPE_F64)
        return number_parse_double(text.at, text.end, (double *)parser->numbers + parser->count);
    if (parser->dtype == DTYPE_F32)
        return number_parse_float(text.at, text.end, (float *)parser->numbers + parser->count);
    int64_t integer;
    const char *end = dtype_is_integer(parser->dtype) ? number_parse_integer(text.at, text.end, &integer) : NULL;
    if (!end || (end < text.end && *end != ',' && *end != ']'))
        return NULL;
    return dtype_store(parser->dtype, parser->numbers, parser->count, scalar_from_integer(integer)) ? end : NULL;
}

static const char *read_any_number(struct parser *parser)
{
    struct text text = parser->rest;
    struct scalar value;
    if (!literal_take(&text, &value)) {
        unexpected(parser, "at", parser->depth, "a number");
        return NULL;
    }
    if (parser->count >= parser->capacity)
        return text.at;
    if (parser->dtype == DTYPE_U64 &&
        number_parse_unsigned(parser->rest.at, text.at, (uint64_t *)parser->numbers + parser->count) == text.at)
        return text.at;
    if (dtype_is_integer(parser->dtype))
        parser->misfit = !value.is_integer;
    else if (value.re == 0)
        value.is_integer = false; /* keeps the sign of -0.0 */
    if (!parser->misfit && dtype_store(parser->dtype, parser->numbers, parser->count, value))
        return text.at;
    parser->misfit = true;
    bool is_long_u64 = parser->dtype == DTYPE_U64 && value.re >= 0x1p63; /* it would be computed as i64 */
    error_format(parser->err, ERROR_BAD_REQUEST, "%s is %.*s, which %s cannot hold",
                 place_of(parser->operand, parser->index, parser->depth).text,
                 TEXT_QUOTED(((struct text){parser->rest.at, text.at})),
                 dtype_name(is_long_u64 ? DTYPE_I64 : parser->dtype));
    return NULL;
}

static inline bool parse_number(struct parser *parser)
{
    const char *end = read_plain_number(parser);
    if (!end && !(end = read_any_number(parser)))
        return false;
    if (end[-1] == '.')
        return unexpected(parser, "at", parser->depth, "a number");
    parser->rest.at = end;
    parser->count++;
    return true;
}

static inline bool take_mark(struct text *text, const char *mark)
{
    text_skip_space(text);
    return text_take(text, mark);
}

static bool parse_array(struct parser *parser, int level)
{
    if (!text_take(&parser->rest, "["))
        return unexpected(parser, "at", level, "an array, like those beside it,");
    int64_t length = 0;
    if (!take_mark(&parser->rest, "]")) {
        do {
            text_skip_space(&parser->rest);
            parser->index[level] = length++;
            if (!(level + 1 == parser->depth ? parse_number(parser) : parse_array(parser, level + 1)))
                return false;
        } while (take_mark(&parser->rest, ","));
        if (!text_take(&parser->rest, "]"))
            return unexpected(parser, "after", level + 1, "',' or ']'");
    }
    if (length == parser->extents[level])
        return true;
    return bad_request(parser->err, "%s is ragged: %s has length %lld but %s has length %lld", parser->operand,
                       place_of(parser->operand, parser->index, level).text, (long long)length,
                       place_of(parser->operand, (int64_t[MAX_DEPTH]){0}, level).text,
                       (long long)parser->extents[level]);
}

static bool parse_all(struct parser *parser)
{
    if (!(parser->depth == 0 ? parse_number(parser) : parse_array(parser, 0)))
        return false;
    return text_is_empty(parser->rest) || unexpected(parser, "after", 0, "nothing more");
}

bool array_parse(struct text text, const char *operand, bool has_pairs, enum dtype dtype, struct allocator *allocator,
                 struct view *view, bool *misfit, struct error *err)
{
    struct parser parser = {.rest = text, .operand = operand, .dtype = dtype, .err = err};
    *misfit = false;
    bool measured = measure(&parser);
    int64_t last_extent = parser.depth > 0 ? parser.extents[parser.depth - 1] : 1;
    has_pairs &= last_extent != 0;
    if (!measured || parser.depth - has_pairs > VIEW_MAX_AXES)
        return bad_request(err, "%s has more than %d axes, which is the limit", operand, VIEW_MAX_AXES);
    if (has_pairs && last_extent != 2)
        return bad_request(err, "%s has the type %s, so write each of its values as [re, im]", operand,
                           dtype_name(dtype));

    struct view parsed = view_contiguous(dtype, parser.depth - has_pairs, parser.extents);
    /* If the shape calls for more numbers than the text could hold, the array is ragged. Then nothing is allocated, and
       the parse only finds where. */
    if (view_element_count(&parsed) <= (int64_t)(text_length(text) + 1) / 2) {
        if (!view_allocate(&parsed, allocator, err))
            return false;
        parser.numbers = parsed.blob->data;
        parser.capacity = view_element_count(&parsed) * (has_pairs ? 2 : 1);
    }
    if (has_pairs)
        parser.dtype = dtype == DTYPE_C64 ? DTYPE_F32 : DTYPE_F64;
    if (!parse_all(&parser)) {
        *misfit = parser.misfit;
        view_release(&parsed);
        return false;
    }
    *view = parsed;
    return true;
}

bool array_parse_integers(struct text text, int64_t *values, int *count)
{
    *count = 0;
    bool is_list = text_take(&text, "[");
    if (is_list && take_mark(&text, "]"))
        return true;
    do {
        struct scalar value;
        text_skip_space(&text);
        if (*count == VIEW_MAX_AXES || !literal_is_decimal(text) || !literal_take(&text, &value) || !value.is_integer)
            return false;
        values[(*count)++] = value.integer;
    } while (is_list && take_mark(&text, ","));
    return is_list ? text_take(&text, "]") : text_is_empty(text);
}
