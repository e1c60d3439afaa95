/* Chooses whether a call is sent to the daemon or kept for the program's own BLAS. Each speed starts from a guess that
   favours keeping, and gives way to what is measured. There is no lock, since a lost update only loses a sample. */
#include <math.h>
#include <unistd.h>

#include "blas/stand_in.h"

#define OWN_CORE_FLOPS_PER_S 200e9 /* more than any core gives in f32 */
#define OWN_TIMED_S 0.3 /* a few short calls say little: they may have started threads, or waited for a core */
/* The slower side may only have been busy, so it is timed again once the other has run for this many times as long as
   that timing takes. */
#define RETIMING_FACTOR 32
/* OpenBLAS's threads spin for this long after a kept call, which slows the calls that are sent meanwhile. */
#define OWN_SPIN_S 0.1
#define TRIAL_S (2 * OWN_SPIN_S)
/* Copying in and out, and the bus: on a slow host and on a fast one. */
#define SLOW_BYTES_PER_S 5e9
#define FAST_BYTES_PER_S 20e9
#define ROUND_TRIP_S 0.5e-3
#define LEAST_GAIN 1.25
#define PAUSE_S 10 /* at least, after a failure */

/* By dtype. */
static struct rates {
    _Atomic double own_flops_per_s, own_timed_s;        /* the best speed of the program's BLAS, and its time so far */
    _Atomic double sending_s;                           /* spent on sent calls since one was last kept */
    _Atomic double kernel_s_per_flop, other_s_per_byte; /* the daemon's costs */
    _Atomic double trusted_s;                           /* how much longer calls may be kept before those expire */
    _Atomic double trial_s;                             /* spent so far on measuring them anew */
    _Atomic double most_sent_bytes;                     /* a larger call needs a new region */
} rates[MATMUL_C128 + 1];

static _Atomic double paused_until_s;

static double sent_flops(const struct matmul_gemm *gemm)
{
    return (is_complex(gemm->dtype) ? 8.0 : 2.0) * multiply_adds(gemm);
}

/* The daemon computes both triangles. */
static double own_flops(const struct matmul_gemm *gemm)
{
    return sent_flops(gemm) / (gemm->part == MATMUL_WHOLE ? 1 : 2);
}

static double moved_bytes(const struct matmul_gemm *gemm)
{
    double m = (double)gemm->m, n = (double)gemm->n, k = (double)gemm->k;
    double elements =
        m * k + (gemm->part == MATMUL_WHOLE ? k * n : 0) + (gemm->beta[0] || gemm->beta[1] ? 2 : 1) * m * n;
    return elements * (is_double(gemm->dtype) ? 8 : 4) * (is_complex(gemm->dtype) ? 2 : 1);
}

double choice_own_time_s(const struct matmul_gemm *gemm)
{
    static atomic_long core_count;
    const struct rates *known = &rates[gemm->dtype];
    if (known->own_timed_s >= OWN_TIMED_S)
        return own_flops(gemm) / known->own_flops_per_s;
    if (core_count == 0)
        core_count = sysconf(_SC_NPROCESSORS_ONLN);
    return own_flops(gemm) * (is_double(gemm->dtype) ? 2 : 1) / (OWN_CORE_FLOPS_PER_S * (double)core_count);
}

static bool is_measured(const struct rates *known)
{
    return known->trusted_s > 0;
}

static double sent_time_s(const struct matmul_gemm *gemm)
{
    const struct rates *known = &rates[gemm->dtype];
    if (is_measured(known))
        return ROUND_TRIP_S + moved_bytes(gemm) * known->other_s_per_byte + sent_flops(gemm) * known->kernel_s_per_flop;
    /* A daemon that is never tried is never measured, so a program that keeps multiplying hopes for the best. */
    double bytes_per_s = known->own_timed_s >= OWN_TIMED_S ? FAST_BYTES_PER_S : SLOW_BYTES_PER_S;
    return ROUND_TRIP_S + moved_bytes(gemm) / bytes_per_s +
           sent_flops(gemm) * (is_double(gemm->dtype) ? 2 : 1) / settings.daemon_flops_per_s;
}

bool choice_is_to_send(const struct matmul_gemm *gemm)
{
    if (settings.daemon_flops_per_s == 0 || now_s() < paused_until_s)
        return false;
    double own_s = choice_own_time_s(gemm);
    return settings.sends_always ||
           (multiply_adds(gemm) >= LEAST_SENT_STEPS && LEAST_GAIN * sent_time_s(gemm) < own_s &&
            rates[gemm->dtype].sending_s < RETIMING_FACTOR * fmax(own_s, OWN_SPIN_S));
}

void choice_note_kept(const struct matmul_gemm *gemm, double duration_s)
{
    struct rates *known = &rates[gemm->dtype];
    if (duration_s <= 0)
        return;
    if (own_flops(gemm) / duration_s > known->own_flops_per_s)
        known->own_flops_per_s = own_flops(gemm) / duration_s;
    known->own_timed_s = known->own_timed_s + duration_s;
    known->sending_s = 0;
    known->trusted_s = known->trusted_s - duration_s;
}

/* A better sample counts at once and a worse one slowly, so that one delay does not end the sending. */
static void blend(_Atomic double *cost, double sample, double weight)
{
    *cost = sample < *cost ? sample : *cost + weight * (sample - *cost);
}

/* A trial measures the daemon anew: its first sample replaces the old costs, and later ones count only if better. */
static double weight_if_worse(const struct rates *known, double duration_s)
{
    if (is_measured(known))
        return fmin(0.25, duration_s / (10 * OWN_SPIN_S));
    return known->trial_s == 0 ? 1 : 0;
}

void choice_note_sent(const struct matmul_gemm *gemm, double duration_s, const struct matmul_reply *timings)
{
    struct rates *known = &rates[gemm->dtype];
    known->sending_s = known->sending_s + duration_s;
    /* A call that paid for a new region, or for compiling its kernels, says nothing of the next. */
    bool is_cold = moved_bytes(gemm) > known->most_sent_bytes || timings->compile_ms > timings->total_ms / 10;
    if (moved_bytes(gemm) > known->most_sent_bytes)
        known->most_sent_bytes = 1.25 * moved_bytes(gemm);
    if (is_cold)
        return;
    double kernel_s = 1e-3 * timings->kernel_ms, other_s = duration_s - kernel_s - ROUND_TRIP_S;
    double weight = weight_if_worse(known, duration_s);
    blend(&known->kernel_s_per_flop, kernel_s / sent_flops(gemm), weight);
    blend(&known->other_s_per_byte, fmax(other_s, 0) / moved_bytes(gemm), weight);
    double spent_s = known->trial_s + duration_s;
    if (!is_measured(known) && spent_s < TRIAL_S) {
        known->trial_s = spent_s;
        return;
    }
    known->trial_s = 0;
    /* A short call must not bring forward the next trial of a long one. */
    known->trusted_s = fmax(known->trusted_s, RETIMING_FACTOR * spent_s);
}

void choice_note_failure(bool has_reply, double wasted_s)
{
    if (!has_reply || !settings.sends_always)
        paused_until_s = now_s() + fmax(PAUSE_S, RETIMING_FACTOR * wasted_s);
    for (enum matmul_dtype dtype = MATMUL_F32; dtype <= MATMUL_C128; dtype++)
        rates[dtype].most_sent_bytes = 0;
}
