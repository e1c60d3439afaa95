/* Reads and checks the replies of support/http.h. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "support/http.h"

struct bytes json(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *result = text_va(format, args);
    va_end(args);
    for (char *quote = result; (quote = strchr(quote, '\''));)
        *quote = '"';
    return (struct bytes){result, strlen(result)};
}

static _Noreturn void fail_reply(struct reply reply, const char *expectation)
{
    const char *body = reply.json || reply.status >= 300 ? reply.body.data : "";
    fail_with("%s: expected %s, got %d %.1500s", reply.path, expectation, reply.status, body);
}

const char *reply_header(struct reply reply, const char *name)
{
    const char *value = strcasestr(reply.headers, text("\n%s:", name));
    if (!value)
        return NULL;
    value += strlen(name) + 2;
    value += strspn(value, " ");
    return text("%.*s", (int)strcspn(value, "\r\n"), value);
}

const cJSON *reply_field(struct reply reply, const char *path)
{
    const cJSON *item = reply.json;
    for (char *rest = text("%s", path), *key; item && (key = strsep(&rest, "."));)
        item = cJSON_IsArray(item) ? cJSON_GetArrayItem(item, atoi(key)) : cJSON_GetObjectItemCaseSensitive(item, key);
    return item;
}

double reply_number(struct reply reply, const char *path)
{
    const cJSON *item = reply_field(reply, path);
    if (!cJSON_IsNumber(item))
        fail_reply(reply, text("a number at %s", path));
    return item->valuedouble;
}

const char *reply_string(struct reply reply, const char *path)
{
    const cJSON *item = reply_field(reply, path);
    if (!cJSON_IsString(item))
        fail_reply(reply, text("a string at %s", path));
    return item->valuestring;
}

int64_t daemon_status(const struct daemon *daemon, const char *field)
{
    return (int64_t)reply_number(http_get(daemon, "/v1/status"), field);
}

double daemon_metric(const struct daemon *daemon, const char *sample)
{
    const char *line = strstr(expect_status(http_get(daemon, "/metrics"), 200).body.data, text("\n%s ", sample));
    if (!line)
        fail_with("/metrics has no %s", sample);
    return strtod(line + strlen(sample) + 2, NULL);
}

struct reply expect_status(struct reply reply, int status)
{
    if (reply.status != status)
        fail_reply(reply, text("status %d", status));
    return reply;
}

struct reply expect_error(struct reply reply, int status, const char *code, const char *mention)
{
    expect_status(reply, status);
    expect_text(reply_header(reply, "Content-Type"), "application/problem+json");
    if (strcmp(reply_string(reply, "code"), code) != 0 || reply_number(reply, "status") != status ||
        strcmp(reply_string(reply, "type"), text("urn:matmuld:error:%s", code)) != 0 || !*reply_string(reply, "title"))
        fail_reply(reply, text("a problem document with code %s", code));
    if (!strstr(reply_string(reply, "detail"), mention))
        fail_reply(reply, text("a detail that mentions \"%s\"", mention));
    return reply;
}

static char *without_white_space(const char *source)
{
    char *result = arena_allocate(strlen(source)), *end = result;
    for (; *source; source++) {
        if (!isspace((unsigned char)*source))
            *end++ = *source;
    }
    return result;
}

struct reply expect_field(struct reply reply, const char *name, const char *value)
{
    const char *wanted = without_white_space(json("'%s':%s", name, value).data);
    const char *found = reply.json ? strstr(without_white_space(reply.body.data), wanted) : NULL;
    if (reply.status / 100 != 2 || !found || !strchr(",}", found[strlen(wanted)]))
        fail_reply(reply, wanted);
    return reply;
}

void expect_text(const char *whole, const char *part)
{
    if (!whole || !strstr(whole, part))
        fail_with("expected \"%s\" in: %.3000s", part, whole ? whole : "(nothing)");
}
