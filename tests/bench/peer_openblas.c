/* OpenBLAS, called as NumPy calls it: gemv for a single row or column, otherwise gemm, and a loop over a batch. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "bench/peer.h"

enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111, TRANSPOSE = 112 };

/* Idle workers spin for 2^26 cycles before they sleep. */
enum { SPIN_MS = 50 };

#define GEMM_OF(scalar)                                                                                                \
    (int, int, int, int, int, int, scalar, const void *, int, const void *, int, scalar, void *, int)
#define GEMV_OF(scalar) (int, int, int, int, scalar, const void *, int, const void *, int, scalar, void *, int)

struct openblas {
    struct peer peer;
    void(*sgemm) GEMM_OF(float);
    void(*dgemm) GEMM_OF(double);
    void(*cgemm) GEMM_OF(const void *);
    void(*zgemm) GEMM_OF(const void *);
    void(*sgemv) GEMV_OF(float);
    void(*dgemv) GEMV_OF(double);
    int (*set_affinity)(int thread, size_t size_bytes, cpu_set_t *cores);
    bool is_pinned;
    cpu_set_t all_cores, callers_core;
    struct reserve a, b, out;
};

static bool load(struct peer *peer, const struct sample *sample, struct error *err)
{
    struct openblas *blas = (struct openblas *)peer;
    enum dtype dtype = sample->gemm.dtype;
    if (dtype != DTYPE_F32 && dtype != DTYPE_F64 && !dtype_is_complex(dtype))
        return error_set(err, ERROR_UNSUPPORTED, "OpenBLAS has no %s product", dtype_name(dtype));
    if (!reserve_resize(&blas->a, sample->a->size_bytes, err) ||
        !reserve_resize(&blas->b, sample->b->size_bytes, err) ||
        !reserve_resize(&blas->out, sample->out->size_bytes, err))
        return false;
    memcpy(blas->a.blob->data, sample->a->data, sample->a->size_bytes);
    memcpy(blas->b.blob->data, sample->b->data, sample->b->size_bytes);
    return true;
}

/* out = matrix @ vector, where the matrix is rows x k, and stored k x rows if transposed. */
static void call_gemv(const struct openblas *blas, const struct gemm *gemm, int rows, bool transposed,
                      const void *matrix, const void *vector, void *out)
{
    int op = transposed ? TRANSPOSE : NO_TRANSPOSE;
    int stored_rows = transposed ? (int)gemm->k : rows;
    int stored_cols = transposed ? rows : (int)gemm->k;
    if (gemm->dtype == DTYPE_F32)
        blas->sgemv(ROW_MAJOR, op, stored_rows, stored_cols, 1, matrix, stored_cols, vector, 1, 0, out, 1);
    else
        blas->dgemv(ROW_MAJOR, op, stored_rows, stored_cols, 1, matrix, stored_cols, vector, 1, 0, out, 1);
}

static void multiply(const struct openblas *blas, const struct gemm *gemm, const void *a, const void *b, void *out)
{
    struct blas_operand left = blas_operand(&gemm->a, gemm->m, gemm->k);
    struct blas_operand right = blas_operand(&gemm->b, gemm->k, gemm->n);
    int op_a = left.transposed ? TRANSPOSE : NO_TRANSPOSE;
    int op_b = right.transposed ? TRANSPOSE : NO_TRANSPOSE;
    int m = (int)gemm->m;
    int n = (int)gemm->n;
    int k = (int)gemm->k;
    if (dtype_is_complex(gemm->dtype)) {
        struct blas_scalars scalars = blas_scalars(gemm->dtype);
        (gemm->dtype == DTYPE_C64 ? blas->cgemm : blas->zgemm)(ROW_MAJOR, op_a, op_b, m, n, k, scalars.alpha, a,
                                                               left.leading, b, right.leading, scalars.beta, out, n);
    } else if (m == 1) {
        call_gemv(blas, gemm, n, !right.transposed, b, a, out);
    } else if (n == 1) {
        call_gemv(blas, gemm, m, left.transposed, a, b, out);
    } else if (gemm->dtype == DTYPE_F32) {
        blas->sgemm(ROW_MAJOR, op_a, op_b, m, n, k, 1, a, left.leading, b, right.leading, 0, out, n);
    } else {
        blas->dgemm(ROW_MAJOR, op_a, op_b, m, n, k, 1, a, left.leading, b, right.leading, 0, out, n);
    }
}

static bool run(struct peer *peer, const struct sample *sample, double *time_ms, struct error *err)
{
    (void)err;
    const struct openblas *blas = (struct openblas *)peer;
    const struct gemm *gemm = &sample->gemm;
    size_t element_bytes = dtype_size(gemm->dtype);
    if (blas->is_pinned)
        sched_setaffinity(0, sizeof(cpu_set_t), &blas->callers_core);
    double start_ms = clock_now_ms();
    for (int64_t i = 0; i < gemm->batch; i++)
        multiply(blas, gemm, (char *)blas->a.blob->data + i * gemm->m * gemm->k * element_bytes,
                 (char *)blas->b.blob->data + i * gemm->k * gemm->n * element_bytes,
                 (char *)blas->out.blob->data + i * gemm->m * gemm->n * element_bytes);
    *time_ms = clock_now_ms() - start_ms;
    if (blas->is_pinned)
        sched_setaffinity(0, sizeof(cpu_set_t), &blas->all_cores);
    return true;
}

static bool fetch(struct peer *peer, struct sample *sample, struct error *err)
{
    (void)err;
    memcpy(sample->out->data, ((struct openblas *)peer)->out.blob->data, sample->out->size_bytes);
    return true;
}

static void close_openblas(struct peer *peer)
{
    struct openblas *blas = (struct openblas *)peer;
    blob_release(blas->a.blob);
    blob_release(blas->b.blob);
    blob_release(blas->out.blob);
    free(blas);
}

/* Where PoCL gives each of its threads a core, so does OpenBLAS. Its last is the caller, pinned only in run(). */
static void pin_as_pocl_does(struct openblas *blas, int thread_count)
{
    const char *setting = getenv("POCL_AFFINITY");
    if (!setting || strcmp(setting, "1") != 0 || sched_getaffinity(0, sizeof(cpu_set_t), &blas->all_cores) != 0)
        return;
    for (int core = 0, thread = 0; core < CPU_SETSIZE && thread < thread_count; core++) {
        if (!CPU_ISSET(core, &blas->all_cores))
            continue;
        CPU_ZERO(&blas->callers_core);
        CPU_SET(core, &blas->callers_core);
        if (++thread < thread_count && blas->set_affinity(thread - 1, sizeof(cpu_set_t), &blas->callers_core) != 0)
            return;
    }
    blas->is_pinned = true;
}

struct peer *openblas_open(struct error *err)
{
    struct openblas *blas = calloc(1, sizeof *blas);
    if (!blas) {
        (void)error_out_of_memory(err);
        return NULL;
    }
    blas->peer = (struct peer){
        .name = "OpenBLAS", .linger_ms = SPIN_MS, .load = load, .run = run, .fetch = fetch, .close = close_openblas};
    const char *(*config)(void) = NULL;
    const char *(*core_name)(void) = NULL;
    int (*thread_count)(void) = NULL;
    const struct symbol symbols[] = {{"cblas_sgemm", &blas->sgemm},
                                     {"cblas_dgemm", &blas->dgemm},
                                     {"cblas_cgemm", &blas->cgemm},
                                     {"cblas_zgemm", &blas->zgemm},
                                     {"cblas_sgemv", &blas->sgemv},
                                     {"cblas_dgemv", &blas->dgemv},
                                     {"openblas_setaffinity", &blas->set_affinity},
                                     {"openblas_get_config", &config},
                                     {"openblas_get_corename", &core_name},
                                     {"openblas_get_num_threads", &thread_count},
                                     {NULL, NULL}};
    if (!peer_bind("BENCH_OPENBLAS", (const char *[]){"libopenblas.so.0", NULL}, symbols, err)) {
        free(blas);
        return NULL;
    }
    pin_as_pocl_does(blas, thread_count());
    const char *version = config() + strlen("OpenBLAS ");
    (void)snprintf(blas->peer.description, sizeof blas->peer.description, "OpenBLAS %.*s (%s kernels, %d threads%s)",
                   (int)strcspn(version, " "), version, core_name(), thread_count(), blas->is_pinned ? ", pinned" : "");
    return &blas->peer;
}
