/* Reads single numbers, keeping integers exact however they are spelled. */
#include "wire/text/literal.h"

#include <math.h>

#include "base/arith.h"
#include "base/number.h"

/* Multiplies by 10^power; false on overflow. */
static bool scale_up(int64_t *value, int64_t power)
{
    for (; power > 0 && *value != 0; power--)
        if (__builtin_mul_overflow(*value, 10, value))
            return false;
    return true;
}

/* Gets the exact value of a well-formed decimal number. Returns false unless that is an integer that fits. */
static bool exact_integer(struct text text, int64_t *integer)
{
    int64_t sign = text_take(&text, "-") ? -1 : 1;
    int64_t zeros = 0; /* trailing zeros that have not been multiplied in yet */
    int64_t decimals = 0;
    *integer = 0;
    for (bool in_fraction = false; text.at < text.end && (is_digit(*text.at) || *text.at == '.'); text.at++) {
        decimals += in_fraction;
        if (*text.at == '.') {
            in_fraction = true;
        } else if (*text.at == '0') {
            zeros++;
        } else {
            if (!scale_up(integer, zeros + 1) || __builtin_add_overflow(*integer, sign * (*text.at - '0'), integer))
                return false;
            zeros = 0;
        }
    }
    int64_t power = 0;
    if (text_take(&text, "e") || text_take(&text, "E")) {
        text_take(&text, "+");
        if (!number_parse_integer(text.at, text.end, &power))
            return *integer == 0;
    }
    if (*integer != 0 && (__builtin_add_overflow(power, zeros - decimals, &power) || power < 0))
        return false;
    return scale_up(integer, power);
}

static bool take_number(struct text *text, struct scalar *value)
{
    *value = (struct scalar){0};
    const char *end = number_parse_double(text->at, text->end, &value->re);
    if (!end)
        return false;
    value->is_integer = isfinite(value->re) && exact_integer((struct text){text->at, end}, &value->integer);
    if (!value->is_integer)
        value->integer = 0;
    text->at = end;
    return true;
}

static bool take_non_finite(struct text *text, struct scalar *value)
{
    static const struct {
        const char *bare, *quoted;
        double value;
    } words[] = {
        {"NaN", "\"NaN\"", NAN},      {"Infinity", "\"Infinity\"", INFINITY}, {"-Infinity", "\"-Infinity\"", -INFINITY},
        {"Inf", "\"Inf\"", INFINITY}, {"-Inf", "\"-Inf\"", -INFINITY},
    };
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (text_take(text, words[i].bare) || text_take(text, words[i].quoted)) {
            *value = (struct scalar){.re = words[i].value};
            return true;
        }
    }
    return false;
}

bool literal_take(struct text *text, struct scalar *value)
{
    if (literal_is_decimal(*text))
        return take_number(text, value);
    bool is_true = text_take(text, "true");
    *value = scalar_from_integer(is_true);
    return is_true || text_take(text, "false") || take_non_finite(text, value);
}

bool literal_parse(struct text text, struct scalar *value)
{
    text = text_trimmed(text);
    if (text_take(&text, "+") && text_starts_with(text, "-"))
        return false;
    return (take_non_finite(&text, value) || take_number(&text, value)) && text_is_empty(text);
}

bool literal_parse_from_url(struct text text, struct scalar *value)
{
    /* URL decoding has turned the '+' of a number such as 1e+16 into a space. */
    char number[1024];
    if (!text_to_string(text_trimmed(text), number, sizeof number))
        return false;
    char *space = strchr(number, ' ');
    if (space)
        *space = '+';
    return literal_parse(text_of(number), value);
}
