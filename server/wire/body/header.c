/* Reads Content-Type, Content-Disposition and Accept. */
#include "wire/body/header.h"

#include <float.h>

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

/* How much a caller likes a media type. Between equal qualities, the one that was named more exactly wins. */
struct liking {
    double quality;
    enum { MATCH_NONE, MATCH_ANY, MATCH_TYPE, MATCH_EXACT } match;
};

static struct liking liking_in_entry(struct text entry, struct text media_type)
{
    struct liking liking = {1, MATCH_NONE};
    struct text range = header_kind(entry), weight;
    size_t type_length = strcspn(media_type.at, "/") + 1;
    if (text_is_word(range, media_type.at))
        liking.match = MATCH_EXACT;
    else if (text_length(range) == type_length + 1 && range.end[-1] == '*' &&
             strncasecmp(range.at, media_type.at, type_length) == 0)
        liking.match = MATCH_TYPE;
    else if (text_is(range, "*/*"))
        liking.match = MATCH_ANY;
    if (header_parameter(entry, "q", &weight))
        number_parse_double(weight.at, weight.end, &liking.quality);
    return liking;
}

/* The most specific entry that matches decides (RFC 9110, 12.5.1). An unlisted type ranks above one with q=0. */
static struct liking liking_of(struct text accept, const char *media_type)
{
    struct liking liking = {DBL_MIN, MATCH_NONE};
    while (!text_is_empty(accept)) {
        struct liking entry = liking_in_entry(text_take_until(&accept, ','), text_of(media_type));
        if (entry.match > liking.match)
            liking = entry;
    }
    return liking;
}

unsigned header_accepted_formats(struct text accept)
{
    static const char *const media_types[] = {[FORMAT_JSON] = "application/json",
                                              [FORMAT_NPY] = "application/x-npy",
                                              [FORMAT_RAW] = "application/octet-stream",
                                              [FORMAT_CSV] = "text/csv"};
    unsigned formats = 0;
    struct liking best = {DBL_MIN, MATCH_NONE};
    for (size_t format = 0; format < COUNT_OF(media_types); format++) {
        if (!media_types[format])
            continue;
        struct liking liking = liking_of(accept, media_types[format]);
        if (format == FORMAT_CSV &&
            liking.match < MATCH_TYPE) /* CSV cannot hold every result, so it must be asked for */
            continue;
        if (liking.quality > best.quality || (liking.quality == best.quality && liking.match > best.match)) {
            best = liking;
            formats = 0;
        }
        if (liking.quality == best.quality && liking.match == best.match)
            formats |= 1U << format;
    }
    return formats;
}
