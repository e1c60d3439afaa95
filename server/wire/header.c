/* Reads Content-Type, Content-Disposition and Accept. */
#include "wire/header.h"

#include "base/arith.h"
#include "base/number.h"

struct text header_kind(struct text value)
{
    return text_trimmed(text_take_until(&value, ';'));
}

/* Takes a parameter's value and the ';' after it. */
static struct text take_value(struct text *rest)
{
    text_skip_space(rest);
    if (!text_take(rest, "\""))
        return text_trimmed(text_take_until(rest, ';'));
    struct text value = {rest->at, rest->at};
    while (value.end < rest->end && *value.end != '"')
        value.end += *value.end == '\\' && value.end + 1 < rest->end ? 2 : 1;
    rest->at = value.end;
    text_take_until(rest, ';');
    return value;
}

bool header_parameter(struct text value, const char *name, struct text *parameter)
{
    text_take_until(&value, ';');
    while (!text_is_empty(value)) {
        struct text key = text_trimmed(text_take_until(&value, '='));
        *parameter = take_value(&value);
        if (text_is_word(key, name))
            return true;
    }
    return false;
}

unsigned header_accepted_formats(struct text accept)
{
    static const char *const media_types[] = {[FORMAT_JSON] = "application/json",
                                              [FORMAT_NPY] = "application/x-npy",
                                              [FORMAT_RAW] = "application/octet-stream"};
    unsigned formats = 0;
    double best_quality = 0;
    while (!text_is_empty(accept)) {
        struct text entry = text_take_until(&accept, ',');
        struct text weight;
        double quality = 1;
        if (header_parameter(entry, "q", &weight))
            number_parse_double(weight.at, weight.end, &quality);
        for (size_t format = 0; format < COUNT_OF(media_types); format++) {
            if (!media_types[format] || !text_is_word(header_kind(entry), media_types[format]) ||
                !(quality > 0 && quality >= best_quality))
                continue;
            formats = (quality == best_quality ? formats : 0) | 1U << format;
            best_quality = quality;
        }
    }
    return formats;
}
