#include "support/arena.h"

#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

struct entry {
    void *object;
    void (*release)(void *object);
    struct entry *older;
};

static _Thread_local struct entry *newest;

void *arena_adopt(void *object, void (*release)(void *object))
{
    struct entry *entry = malloc(sizeof *entry);
    if (!entry || !object)
        fail_with("the test ran out of memory");
    *entry = (struct entry){object, release, newest};
    newest = entry;
    return object;
}

void *arena_allocate(size_t size_bytes)
{
    return arena_adopt(calloc(1, size_bytes + 1), free);
}

void *arena_mark(void)
{
    return newest;
}

void arena_release(void *mark)
{
    while (newest != mark) {
        struct entry entry = *newest;
        free(newest);
        newest = entry.older;
        entry.release(entry.object);
    }
}

char *text_va(const char *format, va_list args)
{
    char *result;
    return arena_adopt(vasprintf(&result, format, args) < 0 ? NULL : result, free);
}

char *text(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *result = text_va(format, args);
    va_end(args);
    return result;
}

struct bytes bytes_copy(const void *data, size_t size)
{
    return (struct bytes){memcpy(arena_allocate(size), data, size), size};
}

struct bytes bytes_of(const char *string)
{
    return bytes_copy(string, strlen(string));
}

struct bytes bytes_join(const struct bytes *pieces)
{
    size_t size = 0;
    for (const struct bytes *piece = pieces; piece->data; piece++)
        size += piece->size;
    struct bytes whole = {arena_allocate(size), size};
    char *end = whole.data;
    for (const struct bytes *piece = pieces; piece->data; piece++)
        end = mempcpy(end, piece->data, piece->size);
    return whole;
}

void fail_with(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fflush(stdout);
    vfprintf(stderr, format, args);
    va_end(args);
    fputc('\n', stderr);
    fail();
    abort();
}
