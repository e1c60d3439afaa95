/* The stand-in, libmatmul_blas.so: the BLAS that `matmul run` preloads. It links to libc and libm alone, and exports
   only BLAS's names and dlclose. */
#pragma once

#include "blas/handoff.h"
#include "common.h"

/* settings.c: read before the program starts, since it may change its environment. */
extern struct stand_in_settings {
    bool sends_always;
    double daemon_flops_per_s; /* zero for no daemon */
    char *url, *token, *ca_file;
    struct tally *tally; /* NULL without --report */
} settings;

/* arguments.c: from BLAS's four interfaces to one description. Each fails for a call that BLAS would refuse. */

enum { CBLAS_ROW_MAJOR = 101, CBLAS_COLUMN_MAJOR };

/* As Fortran has them. For syrk, m is n and there is no b. */
struct blas_arguments {
    enum matmul_dtype dtype;
    int order; /* CBLAS's */
    char trans_a, trans_b, triangle;
    int64_t m, n, k, lda, ldb, ldc;
    const void *alpha, *a, *b, *beta;
    void *c;
};

/* CBLAS's numbers as Fortran's letters, or '?'. */
char transpose_letter(int number);
char triangle_letter(int number);

bool describe_gemm(const struct blas_arguments *arguments, struct matmul_gemm *gemm);
bool describe_syrk(const struct blas_arguments *arguments, struct matmul_gemm *gemm);

/* own.c: the program's own BLAS. Any thread. */

/* A cached lookup: the function that one name means to code in [start, end). Newest first; none is freed. */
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

/* plain.c: for a program with no BLAS. A NULL gemm ends the program, as BLAS does after an invalid argument. */
void plain_compute(const char *name, const struct matmul_gemm *gemm);

/* choice.c: times each side, and predicts from that. Any thread. */

/* Below this many multiply-adds, a call is over before a daemon could answer. */
enum { LEAST_SENT_STEPS = 1 << 24 };

static inline double multiply_adds(const struct matmul_gemm *gemm)
{
    return (double)gemm->m * (double)gemm->n * (double)gemm->k;
}

double choice_own_time_s(const struct matmul_gemm *gemm);
bool choice_is_to_send(const struct matmul_gemm *gemm);
void choice_note_kept(const struct matmul_gemm *gemm, double duration_s);
void choice_note_sent(const struct matmul_gemm *gemm, double duration_s, const struct matmul_reply *timings);
void choice_note_failure(bool has_reply, double wasted_s);

/* daemon.c: after a failure the inputs are unchanged, so the program's BLAS can take the call. Any thread. */
bool daemon_compute(const struct matmul_gemm *gemm);

/* dispatch.c: one call that is large, or counted. */
struct dispatch {
    const struct matmul_gemm *gemm; /* NULL if only the program's BLAS can take it */
    double began_s;
    /* The program's BLAS is timed by the thread's CPU time, which other work on the machine hardly lengthens. Reading
       that takes a system call, so it stays zero for a small product. */
    double thread_began_s;
    bool is_nested; /* the program's BLAS made this call, within one that is being counted already */
};

/* gemm is NULL for an invalid call. True if the daemon has computed it. Otherwise call the program's BLAS, and then
 * dispatch_end(). */
bool dispatch_begin(struct dispatch *dispatch, const struct matmul_gemm *gemm);
void dispatch_end(const struct dispatch *dispatch);
