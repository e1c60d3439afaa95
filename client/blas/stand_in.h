/* The stand-in, libmatmul_blas.so: the BLAS and LAPACK that `matmul run` preloads. It links to libc and libm alone, and
   exports only their names and dlclose. */
#pragma once

#include "blas/handoff.h"

/* settings.c: read before the program starts, since it may change its environment. */
extern struct stand_in_settings {
    bool sends_always;
    double rates[DAEMON_RATE_COUNT];
    int core_count;
    char *url, *token, *ca_file;
    struct tally *tally; /* NULL without --report */
} settings;

/* arguments.c: from each interface to one description. */

struct blas_arguments {
    const char *name;
    void *own; /* the program's function of that name, or NULL */
    uintptr_t call_site;
    enum routine routine;
    enum matmul_dtype dtype;
    size_t integer_bytes; /* zero if the name does not tell */
    /* The address of each argument that the routine has. Only CBLAS has an order. */
    void *order, *side, *triangle, *trans_a, *trans_b, *diagonal, *m, *n, *k, *lda, *ldb, *ldc;
    void *alpha, *beta, *a, *b, *c, *pivots, *info;
};

/* Fails for a call that the program's library would refuse. */
bool describe_call(const struct blas_arguments *arguments, struct blas_call *call);

/* own.c: the program's own BLAS. Any thread. */

/* A cached lookup: the function that one name means to code in [start, end). Newest first; none is freed. */
struct own_blas {
    uintptr_t start, end;
    void *function;
    unsigned unload_count;
    const struct own_blas *next;
};

extern atomic_uint unload_count;

static inline const struct own_blas *own_blas_among(const struct own_blas *list, uintptr_t call_site)
{
    for (const struct own_blas *own = list; own && own->unload_count == unload_count; own = own->next)
        if (own->start <= call_site && call_site < own->end)
            return own;
    return NULL;
}

/* Adds to the list. NULL if the program has no such function. */
void *own_blas_find(_Atomic(const struct own_blas *) *known, const char *name, uintptr_t call_site);

static inline void *own_blas_for(_Atomic(const struct own_blas *) *known, const char *name, uintptr_t call_site)
{
    const struct own_blas *own = own_blas_among(*known, call_site);
    return own ? own->function : own_blas_find(known, name, call_site);
}

/* plain.c: for a program with no BLAS. A call that is NULL (invalid), or neither gemm nor syrk, ends the program. */
void plain_compute(const char *name, const struct blas_call *call);

/* choice.c: predicts each side's time. Any thread. */

/* Where sending has lost time, as when the daemon is busy, calls are kept for this many times as long. */
enum { DEBT_FACTOR = 32 };

struct choice {
    struct record *record; /* of calls like this one */
    double flops, own_s;
    bool needs_spare, needs_kernels; /* the gain would not pay for a new region; for compiling */
};

/* `library` tells the program's libraries apart, and is the same in every run. */
enum verdict choice_make(struct choice *choice, const struct blas_call *call, uint64_t library);
void choice_note_kept(const struct choice *choice, double duration_s);
void choice_note_sent(const struct choice *choice, double duration_s, bool has_result);

/* daemon.c: after a failure the inputs are unchanged, so the program's BLAS can take the call. Any thread. */
enum verdict daemon_compute(const struct blas_call *call, const struct choice *choice);

/* dispatch.c: the course of one call. */
struct dispatch {
    bool is_followed; /* it is large or counted, and does not come from within another such call */
    struct choice choice;
    struct tally_line *line;
    const int32_t *info; /* its low half */
    double began_s;
    /* The program's BLAS is timed by the thread's CPU time, which other work on the machine hardly lengthens. */
    double thread_began_s;
};

/* True if the call has been computed. Otherwise call the program's function, and then dispatch_end(). */
bool dispatch_begin(struct dispatch *dispatch, const struct blas_arguments *arguments);
void dispatch_end(const struct dispatch *dispatch);
