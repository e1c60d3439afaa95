/* Memory for tests. Whatever the support code returns lives in the calling thread's arena and is never freed singly:
   RUN_TESTS releases it after each test, and long loops do so themselves. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

struct bytes {
    char *data; /* followed by a NUL */
    size_t size;
};

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
#define JOIN(...) bytes_join((const struct bytes[]){__VA_ARGS__, {0}})

void *arena_allocate(size_t size_bytes); /* zeroed */
void *arena_adopt(void *object, void (*release)(void *object));

/* Releases what this thread has taken since the mark; NULL releases everything. */
void *arena_mark(void);
void arena_release(void *mark);

char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));
char *text_va(const char *format, va_list args) __attribute__((format(printf, 1, 0)));

struct bytes bytes_of(const char *string);
struct bytes bytes_copy(const void *data, size_t size);
struct bytes bytes_join(const struct bytes *pieces); /* up to one whose data is NULL */

/* Fails the running test. Outside a test, or on another thread, it ends the program. */
_Noreturn void fail_with(const char *format, ...) __attribute__((format(printf, 1, 2)));
