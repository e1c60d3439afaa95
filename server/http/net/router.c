#include "http/net/router.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* `argument` may be NULL. A final '/' on the path makes no difference. */
static bool matches(const char *pattern, const char *path, char *argument)
{
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        size_t length = strcspn(path, "/");
        if (length == 0)
            return false;
        if (argument)
            snprintf(argument, MATRIX_NAME_MAX + 2, "%.*s", (int)length, path);
        path += length;
        pattern = strchr(pattern, '}') + 1;
    }
    return !*path || strcmp(path, "/") == 0;
}

const struct route *route_find(const struct route *routes, const char *method, const char *path,
                               char argument[MATRIX_NAME_MAX + 2])
{
    bool is_preflight = strcmp(method, "OPTIONS") == 0;
    if (strcmp(method, "HEAD") == 0)
        method = "GET";
    for (int i = ROUTE_FIRST_WITH_PATH; routes[i].path; i++) {
        if ((is_preflight || strcmp(routes[i].method, method) == 0) && matches(routes[i].path, path, argument))
            return &routes[is_preflight ? ROUTE_PREFLIGHT : i];
    }
    return NULL;
}

bool route_list_methods(const struct route *routes, const char *path, char text[ROUTE_METHODS_TEXT_BYTES])
{
    char *end = text;
    for (int i = ROUTE_FIRST_WITH_PATH; routes[i].path; i++) {
        if (matches(routes[i].path, path, NULL))
            end = stpcpy(stpcpy(end, routes[i].method), strcmp(routes[i].method, "GET") == 0 ? ", HEAD, " : ", ");
    }
    stpcpy(end, "OPTIONS");
    return end != text;
}

bool route_explain_miss(const struct route *routes, const char *method, const char *path, struct error *err)
{
    char methods[ROUTE_METHODS_TEXT_BYTES];
    if (route_list_methods(routes, path, methods))
        return error_set(err, ERROR_METHOD_NOT_ALLOWED, "%.200s takes %s, not %s", path, methods, method);
    struct text rest = text_of(path);
    if (text_take(&rest, "/v1/matrices/") && !matrix_name_check(rest.at, err))
        return false;
    if (text_take(&rest, "/v2/models/"))
        return error_set(err, ERROR_NOT_FOUND, "there is no route %.200s; the one model is " INFERENCE_VERSION_PATH,
                         path);
    return error_set(err, ERROR_NOT_FOUND, "there is no route %.200s; /openapi.json lists them", path);
}
