/* Stands between the daemon and its allocators: fails the chosen call, and keeps a list of live blocks. */
#include <cjson/cJSON.h>
#include <errno.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "faults/board.h"
#include "faults/wrap_plans.h"
#include "faults/wrap_settings.h"
#include "tune/compile_child.h"

enum { BUCKET_COUNT = 4093 };

struct block {
    void *address, *caller;
    size_t size_bytes;
    struct block *next;
};

int __real_main(int argc, char **argv);
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *address, size_t size);
void __real_free(void *address);
int __real_posix_memalign(void **address, size_t alignment, size_t size);
void *__real_mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset);
void *__real_mremap(void *address, size_t size, size_t new_size, int flags, ...);
int __real_munmap(void *address, size_t size);
__typeof__(MHD_create_response_from_buffer) __real_MHD_create_response_from_buffer;
__typeof__(MHD_create_response_from_iovec) __real_MHD_create_response_from_iovec;
__typeof__(MHD_add_response_header) __real_MHD_add_response_header;

extern char __executable_start[];

struct board *board;
static struct block *buckets[BUCKET_COUNT];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

bool call_should_fail(enum call_kind kind, const char *name)
{
    if (!board)
        return false;
    int left = board->countdowns[kind];
    while (left > 0 && !atomic_compare_exchange_weak(&board->countdowns[kind], &left, left - 1))
        continue;
    if (left != 1)
        return false;
    snprintf(board->failed_call, sizeof board->failed_call, "%s", name);
    errno = ENOMEM;
    return true;
}

/* The C++ library allocates before the board is open, and keeps that memory. */
static void *remember(void *address, size_t size_bytes, void *caller)
{
    if (!address || !board)
        return address;
    struct block *block = __real_malloc(sizeof *block), **bucket = &buckets[(uintptr_t)address % BUCKET_COUNT];
    pthread_mutex_lock(&lock);
    *block = (struct block){address, caller, size_bytes, *bucket};
    *bucket = block;
    pthread_mutex_unlock(&lock);
    board->live_blocks++;
    board->live_bytes += (long)size_bytes;
    return address;
}

/* Blocks that the C library allocated for the daemon are not on the list. */
static void forget(const void *address)
{
    pthread_mutex_lock(&lock);
    struct block **link = &buckets[(uintptr_t)address % BUCKET_COUNT];
    while (*link && (*link)->address != address)
        link = &(*link)->next;
    struct block *block = *link;
    if (block) {
        *link = block->next;
        board->live_blocks--;
        board->live_bytes -= (long)block->size_bytes;
    }
    pthread_mutex_unlock(&lock);
    __real_free(block);
}

#define FAILS(name) call_should_fail(CALL_ALLOCATION, name)
#define CALLER __builtin_return_address(0)

void *__wrap_malloc(size_t size)
{
    return FAILS("malloc") ? NULL : remember(__real_malloc(size), size, CALLER);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return FAILS("calloc") ? NULL : remember(__real_calloc(count, size), count * size, CALLER);
}

void *__wrap_realloc(void *address, size_t size)
{
    if (FAILS("realloc"))
        return NULL;
    forget(address);
    return remember(__real_realloc(address, size), size, CALLER);
}

void __wrap_free(void *address)
{
    forget(address);
    __real_free(address);
}

int __wrap_posix_memalign(void **address, size_t alignment, size_t size)
{
    if (FAILS("posix_memalign") || __real_posix_memalign(address, alignment, size) != 0)
        return ENOMEM;
    remember(*address, size, CALLER);
    return 0;
}

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset)
{
    address = FAILS("mmap") ? MAP_FAILED : __real_mmap(address, size, protection, flags, descriptor, offset);
    return address == MAP_FAILED ? address : remember(address, size, CALLER);
}

void *__wrap_mremap(void *address, size_t size, size_t new_size, int flags, ...)
{
    if (FAILS("mremap"))
        return MAP_FAILED;
    forget(address);
    return remember(__real_mremap(address, size, new_size, flags), new_size, CALLER);
}

int __wrap_munmap(void *address, size_t size)
{
    forget(address);
    return __real_munmap(address, size);
}

struct MHD_Response *__wrap_MHD_create_response_from_buffer(size_t size, void *buffer, enum MHD_ResponseMemoryMode mode)
{
    return FAILS("MHD_create_response") ? NULL : __real_MHD_create_response_from_buffer(size, buffer, mode);
}

struct MHD_Response *__wrap_MHD_create_response_from_iovec(const struct MHD_IoVec *pieces, unsigned count,
                                                           MHD_ContentReaderFreeCallback release, void *context)
{
    return FAILS("MHD_create_response") ? NULL : __real_MHD_create_response_from_iovec(pieces, count, release, context);
}

enum MHD_Result __wrap_MHD_add_response_header(struct MHD_Response *response, const char *name, const char *value)
{
    return FAILS("MHD_add_response_header") ? MHD_NO : __real_MHD_add_response_header(response, name, value);
}

static void open_board(const char *path)
{
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    board = __real_mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (board == MAP_FAILED) {
        perror("FAULT_BOARD");
        _exit(2);
    }
    close(descriptor);
    cJSON_InitHooks(&(cJSON_Hooks){__wrap_malloc, __wrap_free});
}

static void report_leaks(void)
{
    for (int i = 0; i < BUCKET_COUNT; i++) {
        for (const struct block *block = buckets[i]; block; block = block->next)
            fprintf(stderr, "leaked %zu bytes from %#tx (see addr2line)\n", block->size_bytes,
                    (char *)block->caller - __executable_start);
    }
}

int __wrap_main(int argc, char **argv)
{
    const char *path = getenv("FAULT_BOARD");
    if (path)
        open_board(path);
    else
        board = board_from_words(getenv("TEST_DRIVER"));
    /* A child that only compiles meets one fault alone, and counts nothing. */
    if (compile_child_is_meant(argc, argv)) {
        static struct board own;
        memcpy(own.crashing_device, board->crashing_device, sizeof own.crashing_device);
        own.lacks_f64 = board->lacks_f64;
        board = &own;
        return __real_main(argc, argv);
    }
    int status = __real_main(argc, argv);
    if (path)
        report_leaks();
    ways_append_to(getenv("TEST_WAYS_FILE"));
    return status;
}
