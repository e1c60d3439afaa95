/* Wraps std::from_chars and std::to_chars, which are several times faster than strtod and printf. */
#include "base/number.h"

#include <algorithm>
#include <charconv>
#include <limits>

namespace
{

/* from_chars reports overflow and underflow alike. The power of ten of the first significant digit tells which. */
bool is_huge(const char *text, const char *end)
{
    const char *exponent = std::find_if(text, end, [](char c) { return c == 'e' || c == 'E'; });
    const char *point = std::find(text, exponent, '.');
    const char *first = std::find_if(text, exponent, [](char c) { return c >= '1' && c <= '9'; });
    int64_t power = 0;
    if (exponent != end && std::from_chars(exponent + (exponent[1] == '+' ? 2 : 1), end, power).ec != std::errc())
        return exponent[1] != '-';
    return power > first - point;
}

template <typename Real> const char *parse_real(const char *text, const char *end, Real *value)
{
    auto [after, status] = std::from_chars(text, end, *value);
    if (status == std::errc::invalid_argument)
        return nullptr;
    if (status == std::errc::result_out_of_range) {
        const Real magnitude = is_huge(text, after) ? std::numeric_limits<Real>::infinity() : 0;
        *value = *text == '-' ? -magnitude : magnitude;
    }
    return after;
}

} // namespace

const char *number_parse_double(const char *text, const char *end, double *value)
{
    return parse_real(text, end, value);
}

const char *number_parse_float(const char *text, const char *end, float *value)
{
    return parse_real(text, end, value);
}

const char *number_parse_integer(const char *text, const char *end, int64_t *value)
{
    auto [after, status] = std::from_chars(text, end, *value);
    return status == std::errc() ? after : nullptr;
}

char *number_print_double(char *text, double value)
{
    return std::to_chars(text, text + NUMBER_DOUBLE_MAX_CHARS, value).ptr;
}

char *number_print_float(char *text, float value)
{
    return std::to_chars(text, text + NUMBER_FLOAT_MAX_CHARS, value).ptr;
}

char *number_print_integer(char *text, int64_t value)
{
    return std::to_chars(text, text + NUMBER_INTEGER_MAX_CHARS, value).ptr;
}
