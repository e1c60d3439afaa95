/* Threads last for one call, so that a program that forks, or counts its threads, never meets one. */
#include "copy.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

enum { PIECE_BYTES = 1 << 20, PIECES_PER_THREAD = 4, MAX_THREADS = 16 };

struct copy_work {
    const struct copy *copies;
    size_t piece_count;
    atomic_size_t next_piece;
};

static size_t count_pieces(const struct copy *copy)
{
    return (copy->column_bytes * copy->column_count + PIECE_BYTES - 1) / PIECE_BYTES;
}

static void copy_within_column(const struct copy *copy, size_t column, size_t start, size_t end)
{
    size_t element_bytes = copy->column_bytes / copy->column_count, diagonal = column * element_bytes;
    if (copy->part == MATMUL_UPPER)
        end = MIN(end, diagonal + element_bytes);
    if (copy->part == MATMUL_LOWER && start < diagonal)
        start = diagonal;
    if (start >= end)
        return;
    const char *from = (const char *)copy->from + column * copy->from_pitch_bytes + start;
    if (copy->to)
        memcpy((char *)copy->to + column * copy->to_pitch_bytes + start, from, end - start);
    if (copy->inspect)
        copy->inspect(copy->context, from, end - start);
}

static void copy_piece(const struct copy *copy, size_t piece)
{
    size_t at = piece * PIECE_BYTES, end = MIN(at + PIECE_BYTES, copy->column_bytes * copy->column_count);
    while (at < end) {
        size_t start = at % copy->column_bytes, length = MIN(copy->column_bytes - start, end - at);
        copy_within_column(copy, at / copy->column_bytes, start, start + length);
        at += length;
    }
}

static void *take_pieces(void *context)
{
    struct copy_work *work = context;
    for (size_t piece; (piece = work->next_piece++) < work->piece_count;) {
        const struct copy *copy = work->copies;
        while (piece >= count_pieces(copy))
            piece -= count_pieces(copy++);
        copy_piece(copy, piece);
    }
    return NULL;
}

static size_t count_threads(size_t piece_count)
{
    cpu_set_t cores;
    if (piece_count <= PIECES_PER_THREAD || sched_getaffinity(0, sizeof cores, &cores) != 0)
        return 1;
    return MIN(MIN((size_t)CPU_COUNT(&cores), MAX_THREADS), piece_count / PIECES_PER_THREAD);
}

void matmul_copy_all(const struct copy *copies, int count)
{
    struct copy_work work = {.copies = copies};
    for (int i = 0; i < count; i++)
        work.piece_count += count_pieces(&copies[i]);
    pthread_t helpers[MAX_THREADS];
    size_t helper_count = 0, thread_count = count_threads(work.piece_count);
    /* These threads must not take the program's signals, except for their own faults, which it may handle. */
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    while (helper_count + 1 < thread_count && pthread_create(&helpers[helper_count], NULL, take_pieces, &work) == 0)
        helper_count++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    take_pieces(&work);
    while (helper_count > 0)
        pthread_join(helpers[--helper_count], NULL);
}
