/* The parts of libmatmul_blas.so. It links to libc and libm alone, and shows a program no name but BLAS's and dlclose.
 */
#pragma once

#include "blas/handoff.h"
#include "matmul.h"

#pragma GCC visibility push(hidden)

/* Read before the program starts, since it may change its environment. */
extern struct stand_in_settings {
    bool sends_always;
    double daemon_flops_per_s; /* zero for no daemon */
    char *url, *token, *ca_file;
    struct tally *tally; /* NULL without --report */
} settings;

/* own.c: the program's own BLAS. Any thread. */

/* For one name, what the callers within one library reach. The newest comes first, and none is freed. */
struct own_blas {
    uintptr_t start, end;
    void *function;
    unsigned unload_count;
    const struct own_blas *next;
};

extern atomic_uint unload_count;

/* Adds to the list. NULL if the program has no such function. */
void *own_blas_find(_Atomic(const struct own_blas *) *known, const char *name, uintptr_t call_site);

static inline void *own_blas_for(_Atomic(const struct own_blas *) *known, const char *name, uintptr_t call_site)
{
    for (const struct own_blas *own = *known; own && own->unload_count == unload_count; own = own->next)
        if (own->start <= call_site && call_site < own->end)
            return own->function;
    return own_blas_find(known, name, call_site);
}

/* plain.c: in place of that. Without a gemm, it ends the program, as BLAS does after an invalid argument. */
void plain_compute(const char *name, const struct matmul_gemm *gemm);

/* choice.c: times each side, and predicts from that. Any thread. */

/* Below this many multiply-adds, a call is over before a daemon could answer. */
enum { LEAST_SENT_STEPS = 1 << 24 };

double now_s(void);

/* The program's BLAS is timed by this, which other work on the machine hardly lengthens. It takes a system call. */
double thread_time_s(void);

bool choice_is_large(const struct matmul_gemm *gemm);
double choice_own_time_s(const struct matmul_gemm *gemm);
bool choice_is_to_send(const struct matmul_gemm *gemm);
void choice_note_kept(const struct matmul_gemm *gemm, double duration_s);
void choice_note_sent(const struct matmul_gemm *gemm, double duration_s, const struct matmul_reply *timings);
void choice_note_failure(bool has_reply);

/* daemon.c: false leaves all that the call reads as it was. Any thread. */
bool daemon_compute(const struct matmul_gemm *gemm);

/* dispatch.c: one call that is large, or counted. */
struct dispatch {
    const struct matmul_gemm *gemm; /* NULL if only the program's BLAS can take it */
    double began_s, thread_began_s;
    bool is_nested;
};

/* gemm is NULL for an invalid call. True if the daemon has computed it. Otherwise call the program's BLAS, and then
 * dispatch_end(). */
bool dispatch_begin(struct dispatch *dispatch, const struct matmul_gemm *gemm);
void dispatch_end(const struct dispatch *dispatch);

#pragma GCC visibility pop
