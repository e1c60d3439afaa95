/* The course of a call: choose a side, time it and count it. */
#include <errno.h>
#include <fenv.h>
#include <math.h>

#include "blas/stand_in.h"

/* A CBLAS function may call the Fortran one, which comes here again. */
static _Thread_local bool is_in_own_blas;

static void count(struct tally_line *line, double duration_s)
{
    line->calls++;
    line->duration_ns += (long long)(1e9 * duration_s);
}

/* With no product to compute, BLAS promises not to read a and b. */
static bool has_finite_product(const struct matmul_gemm *gemm)
{
    return gemm->m > 0 && gemm->n > 0 && gemm->k > 0 && (gemm->alpha[0] != 0 || gemm->alpha[1] != 0) &&
           isfinite(gemm->alpha[0]) && isfinite(gemm->alpha[1]) && isfinite(gemm->beta[0]) && isfinite(gemm->beta[1]);
}

/* The program's errno, floating-point flags and traps are set aside for the stand-in's own work. */
bool dispatch_begin(struct dispatch *dispatch, const struct matmul_gemm *gemm)
{
    /* A device rounds to nearest, and cannot tell whether it had to. */
    bool rounds_like_daemon = fegetround() == FE_TONEAREST && !(fegetexcept() & FE_INEXACT);
    int program_errno = errno;
    fenv_t program_fenv;
    feholdexcept(&program_fenv);
    gemm = gemm && has_finite_product(gemm) ? gemm : NULL;
    *dispatch = (struct dispatch){.gemm = gemm, .began_s = now_s(), .is_nested = is_in_own_blas};
    bool was_computed =
        gemm && !dispatch->is_nested && rounds_like_daemon && choice_is_to_send(gemm) && daemon_compute(gemm);
    if (!was_computed) {
        dispatch->began_s = now_s();
        if (gemm && multiply_adds(gemm) >= LEAST_SENT_STEPS)
            dispatch->thread_began_s = clock_s(CLOCK_THREAD_CPUTIME_ID);
        /* A bad argument's handler may never return, as in R and Octave. */
        is_in_own_blas |= gemm != NULL;
    } else if (settings.tally) {
        count(&settings.tally->sent, now_s() - dispatch->began_s);
    }
    fesetenv(&program_fenv);
    if (was_computed)
        feraiseexcept(FE_INEXACT);
    errno = program_errno;
    return was_computed;
}

void dispatch_end(const struct dispatch *dispatch)
{
    if (dispatch->is_nested)
        return;
    is_in_own_blas = false;
    fenv_t program_fenv;
    feholdexcept(&program_fenv);
    if (dispatch->thread_began_s > 0)
        choice_note_kept(dispatch->gemm, clock_s(CLOCK_THREAD_CPUTIME_ID) - dispatch->thread_began_s);
    if (settings.tally)
        count(&settings.tally->kept, now_s() - dispatch->began_s);
    fesetenv(&program_fenv);
}
