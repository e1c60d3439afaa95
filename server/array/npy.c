/* Reads and writes the header of a .npy file: a Python dict literal that gives the type, the order and the shape. */
#include "array/npy.h"

#include <string.h>

#include "base/arith.h"
#include "base/number.h"
#include "base/text.h"

#define MAGIC "\x93NUMPY"
enum { VERSION_AT = 6, LENGTH_AT = 8, DATA_ALIGNMENT = 64, CACHE_LINE_BYTES = 64 };

/* ml_dtypes' bfloat16 has no code of its own, and is saved as two opaque bytes. */
static const char *const type_codes[DTYPE_END] = {
    [DTYPE_F16] = "f2",   [DTYPE_BF16] = "V2", [DTYPE_F32] = "f4", [DTYPE_F64] = "f8", [DTYPE_C64] = "c8",
    [DTYPE_C128] = "c16", [DTYPE_I8] = "i1",   [DTYPE_I32] = "i4", [DTYPE_I64] = "i8", [DTYPE_BOOL] = "b1",
    [DTYPE_I16] = "i2",   [DTYPE_U8] = "u1",   [DTYPE_U16] = "u2", [DTYPE_U32] = "u4", [DTYPE_U64] = "u8",
};

bool npy_has_magic(const void *bytes, size_t size_bytes)
{
    return size_bytes >= NPY_MAGIC_BYTES && memcmp(bytes, MAGIC, NPY_MAGIC_BYTES) == 0;
}

/* Version 1 gives the dict's length in two bytes, later ones in four. */
static size_t dict_offset(const unsigned char *prefix)
{
    return LENGTH_AT + (prefix[VERSION_AT] == 1 ? 2 : 4);
}

bool npy_data_offset(const void *prefix, const char *operand, size_t *offset_bytes, struct error *err)
{
    const unsigned char *bytes = prefix;
    if (!npy_has_magic(bytes, NPY_PREFIX_BYTES))
        return error_set(err, ERROR_BAD_REQUEST, "%s does not begin as a .npy file does", operand);
    if (bytes[VERSION_AT] < 1 || bytes[VERSION_AT] > 3)
        return error_set(err, ERROR_UNSUPPORTED_MEDIA, "%s is a .npy file of version %d; versions 1 to 3 are supported",
                         operand, bytes[VERSION_AT]);
    size_t length = 0;
    for (size_t i = dict_offset(bytes); i > LENGTH_AT; i--)
        length = length << 8 | bytes[i - 1];
    if (length > NPY_MAX_HEADER_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "%s has a .npy header of %zu bytes; the limit is %d", operand, length,
                         NPY_MAX_HEADER_BYTES);
    *offset_bytes = dict_offset(bytes) + length;
    if (*offset_bytes <= NPY_PREFIX_BYTES)
        return error_set(err, ERROR_BAD_REQUEST, "%s has an empty .npy header", operand);
    return true;
}

struct npy_parser {
    struct text rest;
    const char *operand;
    struct error *err;
};

static bool expected(struct npy_parser *parser, const char *what)
{
    return error_set(parser->err, ERROR_BAD_REQUEST, "%s has a damaged .npy header: expected %s", parser->operand,
                     what);
}

static bool take(struct npy_parser *parser, const char *token)
{
    text_skip_space(&parser->rest);
    return text_take(&parser->rest, token);
}

static bool take_string(struct npy_parser *parser, struct text *string)
{
    if (!take(parser, "'") && !take(parser, "\""))
        return false;
    *string = text_take_until(&parser->rest, parser->rest.at[-1]);
    return string->end != parser->rest.end;
}

/* NumPy also accepts a type's name, such as 'bfloat16'. We do not look up words of three letters or fewer, since
   NumPy's 'f16' is a 16-byte float and not our f16. */
static enum dtype dtype_of_code(struct text code)
{
    for (enum dtype dtype = DTYPE_F16; dtype < DTYPE_END; dtype++)
        if (text_is(code, type_codes[dtype]))
            return dtype;
    return text_length(code) > strlen("f16") ? dtype_from_text(code) : DTYPE_NONE;
}

static bool parse_type(struct npy_parser *parser, struct npy_header *header)
{
    if (take(parser, "["))
        return error_set(parser->err, ERROR_UNSUPPORTED_MEDIA,
                         "%s is a structured array; send a plain array of numbers", parser->operand);
    struct text descr;
    if (!take_string(parser, &descr) || text_is_empty(descr))
        return expected(parser, "a type in quotes after 'descr'");
    struct text code = {descr.at + (strchr("<>|=", *descr.at) ? 1 : 0), descr.end};
    header->big_endian = *descr.at == '>';
    header->view.dtype = dtype_of_code(code);
    if (header->view.dtype != DTYPE_NONE)
        return true;
    if (text_starts_with(code, "O"))
        return error_set(parser->err, ERROR_UNSUPPORTED_MEDIA,
                         "%s holds pickled Python objects, as a ragged array does; send a rectangular array of numbers",
                         parser->operand);
    bool is_text = text_starts_with(code, "U") || text_starts_with(code, "S");
    return error_set(parser->err, ERROR_UNSUPPORTED_MEDIA, "%s has the NumPy type '%.*s', which %s", parser->operand,
                     TEXT_QUOTED(descr),
                     is_text ? "holds strings, not numbers"
                             : "is not supported; convert it, as with astype('float64')");
}

static bool parse_shape(struct npy_parser *parser, struct view *view)
{
    if (!take(parser, "("))
        return expected(parser, "a tuple after 'shape'");
    view->rank = 0;
    while (!take(parser, ")")) {
        if (view->rank == VIEW_MAX_AXES)
            return error_set(parser->err, ERROR_BAD_REQUEST, "%s has more than %d axes, which is the limit",
                             parser->operand, VIEW_MAX_AXES);
        int64_t *extent = &view->shape[view->rank++];
        const char *after = number_parse_integer(parser->rest.at, parser->rest.end, extent);
        if (!after || *extent < 0)
            return expected(parser, "sizes from 0 to 2^63 - 1 in 'shape'");
        parser->rest.at = after;
        take(parser, "L"); /* Python 2 marked long integers */
        if (!take(parser, ","))
            return take(parser, ")") || expected(parser, "',' or ')' in 'shape'");
    }
    return true;
}

enum { HAS_TYPE = 1, HAS_ORDER = 2, HAS_SHAPE = 4 };

static bool parse_entry(struct npy_parser *parser, struct npy_header *header, bool *fortran_order, unsigned *seen)
{
    struct text key;
    if (!take_string(parser, &key) || !take(parser, ":"))
        return expected(parser, "a key in quotes, then ':'");
    if (text_is(key, "descr")) {
        *seen |= HAS_TYPE;
        return parse_type(parser, header);
    }
    if (text_is(key, "shape")) {
        *seen |= HAS_SHAPE;
        return parse_shape(parser, &header->view);
    }
    if (!text_is(key, "fortran_order"))
        return expected(parser, "no keys but 'descr', 'fortran_order' and 'shape'");
    *seen |= HAS_ORDER;
    *fortran_order = take(parser, "True");
    return *fortran_order || take(parser, "False") || expected(parser, "True or False after 'fortran_order'");
}

static void use_fortran_strides(struct view *view)
{
    int64_t stride = 1;
    for (int axis = 0; axis < view->rank; axis++) {
        view->strides[axis] = stride;
        stride = saturating_mul(stride, max_i64(view->shape[axis], 1));
    }
}

bool npy_parse_header(const void *bytes, size_t offset_bytes, const char *operand, struct npy_header *header,
                      struct error *err)
{
    struct npy_parser parser = {
        {(const char *)bytes + dict_offset(bytes), (const char *)bytes + offset_bytes}, operand, err};
    *header = (struct npy_header){0};
    bool fortran_order = false;
    unsigned seen = 0;
    if (!take(&parser, "{"))
        return expected(&parser, "'{'");
    for (bool more = true; !take(&parser, "}"); more = take(&parser, ",")) {
        if (!more)
            return expected(&parser, "',' or '}'");
        if (!parse_entry(&parser, header, &fortran_order, &seen))
            return false;
    }
    if (seen != (HAS_TYPE | HAS_ORDER | HAS_SHAPE))
        return expected(&parser, "all of 'descr', 'fortran_order' and 'shape'");
    header->view = view_contiguous(header->view.dtype, header->view.rank, header->view.shape);
    if (fortran_order)
        use_fortran_strides(&header->view);
    return true;
}

void npy_swap_bytes(struct view *view)
{
    size_t part_bytes = dtype_size(view->dtype) / (dtype_is_complex(view->dtype) ? 2 : 1);
    size_t count = (size_t)view_size_bytes(view) / part_bytes;
    uint16_t *twos = view->blob->data;
    uint32_t *fours = view->blob->data;
    uint64_t *eights = view->blob->data;
    for (size_t i = 0; part_bytes == sizeof *twos && i < count; i++)
        twos[i] = __builtin_bswap16(twos[i]);
    for (size_t i = 0; part_bytes == sizeof *fours && i < count; i++)
        fours[i] = __builtin_bswap32(fours[i]);
    for (size_t i = 0; part_bytes == sizeof *eights && i < count; i++)
        eights[i] = __builtin_bswap64(eights[i]);
}

/* Writes the dict, padded so that the shape's first number is not before shape_at. Returns its end. */
static char *write_dict(const struct view *view, char *header, size_t shape_at)
{
    static const char key[] = "'shape': ";
    char *at = stpcpy(header + LENGTH_AT + 2, dtype_size(view->dtype) == 1 ? "{'descr': '|" : "{'descr': '<");
    at = stpcpy(stpcpy(at, type_codes[view->dtype]), "', 'fortran_order': False, ");
    while ((size_t)(at - header) + strlen(key) + strlen("(") < shape_at)
        *at++ = ' ';
    return stpcpy(stpcpy(stpcpy(at, key), view_shape_text(view).text), ", }");
}

static void finish_header(char *header, char *dict_end, size_t size_bytes)
{
    size_t dict_bytes = size_bytes - (LENGTH_AT + 2);
    memset(dict_end, ' ', (size_t)(header + size_bytes - dict_end));
    header[size_bytes - 1] = '\n';
    memcpy(header, MAGIC "\x01", LENGTH_AT);
    header[LENGTH_AT] = (char)(dict_bytes & 0xFF);
    header[LENGTH_AT + 1] = (char)(dict_bytes >> 8);
}

/* Like NumPy, this pads the header so that the number of rows can grow in place. */
size_t npy_write_header(const struct view *view, char header[NPY_WRITTEN_HEADER_MAX_BYTES])
{
    char *end = write_dict(view, header, 0);
    size_t size_bytes = (size_t)round_up(end - header + NUMBER_INTEGER_MAX_CHARS + 1, DATA_ALIGNMENT);
    finish_header(header, end, size_bytes);
    return size_bytes;
}

/* On Linux, a read that races with a write may see only half of it. So the number of rows is placed at the start of a
   cache line, within which the processor changes all its digits together. */
bool npy_write_growing_header(const struct view *view, char header[NPY_WRITTEN_HEADER_MAX_BYTES], size_t size_bytes)
{
    char *end = write_dict(view, header, CACHE_LINE_BYTES);
    if (size_bytes <= (size_t)(end - header) || size_bytes > NPY_WRITTEN_HEADER_MAX_BYTES ||
        size_bytes % DATA_ALIGNMENT != 0)
        return false;
    finish_header(header, end, size_bytes);
    return true;
}
