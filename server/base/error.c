#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(struct error *err, enum error_code code, const char *format, ...)
{
    /* Formatted aside, so that a caller may wrap err->detail in a longer sentence. */
    char detail[sizeof err->detail];
    va_list args;
    va_start(args, format);
    vsnprintf(detail, sizeof detail, format, args);
    va_end(args);
    err->code = code;
    err->needed_bytes = 0;
    memcpy(err->detail, detail, strlen(detail) + 1);
}

const char *error_code_name(enum error_code code)
{
    static const char *const names[ERROR_CODE_COUNT] = {
        [ERROR_NONE] = "none",
        [ERROR_BAD_REQUEST] = "bad_request",
        [ERROR_SHAPE_MISMATCH] = "shape_mismatch",
        [ERROR_UNAUTHORIZED] = "unauthorized",
        [ERROR_FORBIDDEN] = "forbidden",
        [ERROR_NOT_FOUND] = "not_found",
        [ERROR_METHOD_NOT_ALLOWED] = "method_not_allowed",
        [ERROR_NOT_FINISHED] = "not_finished",
        [ERROR_CONFLICT] = "conflict",
        [ERROR_PRECONDITION_FAILED] = "precondition_failed",
        [ERROR_TOO_LARGE] = "too_large",
        [ERROR_UNSUPPORTED_MEDIA] = "unsupported_media",
        [ERROR_DEVICE_LIMIT] = "device_limit",
        [ERROR_UNSUPPORTED] = "unsupported",
        [ERROR_OVERLOADED] = "overloaded",
        [ERROR_DEVICE_ERROR] = "device_error",
        [ERROR_VERIFICATION_FAILED] = "verification_failed",
        [ERROR_INTERNAL] = "internal",
        [ERROR_UNAVAILABLE] = "unavailable",
        [ERROR_TIMEOUT] = "timeout",
        [ERROR_STORE_FULL] = "store_full",
    };
    return names[code];
}
