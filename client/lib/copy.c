/* Threads last for one call, so that a program that forks, or counts its threads, never meets one. */
#include "copy.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

enum { PIECE_BYTES = 1 << 20, GATHERED_RUN_BYTES = 2048, PIECES_PER_THREAD = 4, MAX_THREADS = 16 };

struct copy_work {
    const struct copy *copies;
    size_t piece_count;
    atomic_size_t next_piece;
};

/* A piece is the same run of bytes in several columns. Where it reads across columns, the runs are so short that the
   next column finds its elements in the cache. */
static size_t run_bytes(const struct copy *copy)
{
    size_t across_bytes = roundup(PIECE_BYTES / (copy->column_count + 1) + 1, GATHERED_RUN_BYTES);
    return MAX(MIN(copy->column_bytes, copy->from_step_bytes ? across_bytes : PIECE_BYTES), 1);
}

static size_t count_pieces(const struct copy *copy)
{
    return howmany(copy->column_bytes, run_bytes(copy)) * howmany(copy->column_count, PIECE_BYTES / run_bytes(copy));
}

/* The element's size is a constant in each call, so that moving one takes a single instruction. */
static inline __attribute__((always_inline)) void gather(struct copy copy, char *to, const char *from, size_t start,
                                                         size_t end, size_t element_bytes)
{
    size_t step_bytes = copy.from_step_bytes ? copy.from_step_bytes : element_bytes;
    for (size_t row = start / element_bytes; row < end / element_bytes; row++)
        memcpy(to + row * element_bytes, from + (copy.rows ? (size_t)copy.rows[row] : row) * step_bytes, element_bytes);
    /* The imaginary part's sign is an element's last bit. */
    for (size_t at = start + element_bytes - 1; copy.conjugates && at < end; at += element_bytes)
        ((unsigned char *)to)[at] ^= 0x80;
}

static void copy_within_column(const struct copy *copy, size_t column, size_t start, size_t end)
{
    size_t diagonal = column * copy->element_bytes;
    if (copy->part == MATMUL_UPPER)
        end = MIN(end, diagonal + copy->element_bytes);
    if (copy->part == MATMUL_LOWER && start < diagonal)
        start = diagonal;
    if (start >= end)
        return;
    char *to = copy->to ? (char *)copy->to + column * copy->to_pitch_bytes : NULL;
    const char *from = copy->from ? (const char *)copy->from + column * copy->from_pitch_bytes : NULL;
    if (to && !from)
        memset(to + start, 0, end - start);
    else if (to && (copy->from_step_bytes || copy->rows))
        copy->element_bytes == 4   ? gather(*copy, to, from, start, end, 4)
        : copy->element_bytes == 8 ? gather(*copy, to, from, start, end, 8)
                                   : gather(*copy, to, from, start, end, 16);
    else if (to)
        memcpy(to + start, from + start, end - start);
    if (copy->inspect)
        copy->inspect(copy->context, from + start, end - start);
}

static void copy_piece(const struct copy *copy, size_t piece)
{
    size_t length = run_bytes(copy), run_count = howmany(copy->column_bytes, length), width = PIECE_BYTES / length;
    size_t start = piece % run_count * length, first = piece / run_count * width;
    for (size_t column = first; column < MIN(first + width, copy->column_count); column++)
        copy_within_column(copy, column, start, MIN(start + length, copy->column_bytes));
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
