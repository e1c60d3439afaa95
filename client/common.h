/* Small things that the library, the command and the BLAS stand-in all use. */
#pragma once

#include <string.h>
#include <time.h>

#include "matmul.h"

#define EXPORTED __attribute__((visibility("default")))

/* These expand to cJSON's calls. A member that is missing, or of another type, gives NULL or NaN. */
#define json_member(object, key) cJSON_GetObjectItemCaseSensitive(object, key)
#define json_text(object, key) cJSON_GetStringValue(json_member(object, key))
#define json_first(object, key) cJSON_GetArrayItem(json_member(object, key), 0)
#define json_number(object, key) cJSON_GetNumberValue(json_member(object, key))

/* `options` is NULL, or ends with NULL. */
static inline bool has_option(const char *const *options, const char *prefix)
{
    for (; options && *options; options++)
        if (strncmp(*options, prefix, strlen(prefix)) == 0)
            return true;
    return false;
}

static inline double clock_s(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline double now_s(void)
{
    return clock_s(CLOCK_MONOTONIC);
}

static inline bool is_complex(enum matmul_dtype dtype)
{
    return dtype == MATMUL_C64 || dtype == MATMUL_C128;
}

static inline bool is_double(enum matmul_dtype dtype)
{
    return dtype == MATMUL_F64 || dtype == MATMUL_C128;
}
