/* Base64 between arrays and JSON strings. */
#include "wire/text/base64.h"

#include "base/arith.h"

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

enum { DIGIT_COUNT = 64, NOT_A_DIGIT = 0xFF };

int64_t base64_encoded_bytes(int64_t size_bytes)
{
    return saturating_mul(divide_up(size_bytes, 3), 4);
}

static char *encode_group(char *text, const unsigned char *bytes)
{
    uint32_t bits = (uint32_t)bytes[0] << 16 | (uint32_t)bytes[1] << 8 | bytes[2];
    text[0] = alphabet[bits >> 18];
    text[1] = alphabet[bits >> 12 & 63];
    text[2] = alphabet[bits >> 6 & 63];
    text[3] = alphabet[bits & 63];
    return text + 4;
}

char *base64_encode(char *text, const void *bytes, size_t size_bytes)
{
    const unsigned char *at = bytes;
    for (; size_bytes >= 3; size_bytes -= 3, at += 3)
        text = encode_group(text, at);
    if (size_bytes > 0) {
        unsigned char last[3] = {0};
        memcpy(last, at, size_bytes);
        text = encode_group(text, last);
        memset(text - (3 - size_bytes), '=', 3 - size_bytes);
    }
    return text;
}

/* Takes one character and undoes any JSON escape. A line break gives '\n', and any other escape gives '\\'. */
static char take_character(struct text *text)
{
    static const struct {
        const char *escape;
        char character;
    } escapes[] = {{"\\/", '/'},     {"\\n", '\n'},    {"\\r", '\n'},   {"\\u002B", '+'},
                   {"\\u002b", '+'}, {"\\u003D", '='}, {"\\u003d", '='}};
    for (size_t i = 0; *text->at == '\\' && i < COUNT_OF(escapes); i++)
        if (text_take(text, escapes[i].escape))
            return escapes[i].character;
    return *text->at++;
}

/* Decodes into `bytes`, or only counts when that is NULL. Returns the size, or -1 with text->at after the fault. */
static int64_t decode(struct text *text, const unsigned char *values, unsigned char *bytes)
{
    int64_t size_bytes = 0;
    uint32_t bits = 0;
    int bit_count = 0;
    bool padded = false;
    while (text->at < text->end) {
        const unsigned char *four = (const unsigned char *)text->at;
        if (bit_count == 0 && !padded && text_length(*text) >= 4 &&
            (values[four[0]] | values[four[1]] | values[four[2]] | values[four[3]]) < DIGIT_COUNT) {
            bits = (uint32_t)(values[four[0]] << 18 | values[four[1]] << 12 | values[four[2]] << 6 | values[four[3]]);
            bit_count = 24;
            text->at += 4;
        } else {
            unsigned char character = (unsigned char)take_character(text);
            padded |= character == '=';
            if (character == '=' || character == '\n')
                continue;
            if (padded || values[character] == NOT_A_DIGIT)
                return -1;
            bits = bits << 6 | values[character];
            bit_count += 6;
        }
        for (; bit_count >= 8; bit_count -= 8, size_bytes++)
            if (bytes)
                bytes[size_bytes] = (unsigned char)(bits >> (bit_count - 8));
    }
    return bit_count == 6 ? -1 : size_bytes;
}

struct blob *base64_decode(struct text text, const char *operand, struct allocator *allocator, struct error *err)
{
    unsigned char values[256];
    memset(values, NOT_A_DIGIT, sizeof values);
    for (int digit = 0; digit < DIGIT_COUNT; digit++)
        values[(unsigned char)alphabet[digit]] = (unsigned char)digit;

    struct text rest = text;
    int64_t size_bytes = decode(&rest, values, NULL);
    if (size_bytes < 0) {
        error_format(err, ERROR_BAD_REQUEST, "the base64 of %s is not valid at character %td", operand,
                     rest.at - text.at);
        return NULL;
    }
    struct blob *blob = blob_allocate(allocator, (size_t)size_bytes, err);
    if (blob)
        decode(&text, values, blob->data);
    return blob;
}
