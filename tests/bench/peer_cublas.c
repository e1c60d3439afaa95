/* cuBLAS on the first CUDA device, through the driver's API, timed by CUDA events. The numbers below are its ABI. */
#include <stdio.h>
#include <stdlib.h>

#include "bench/peer.h"

enum { COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_32I = 72, COMPUTE_32F_FAST_TF32 = 77 };
enum { ALGORITHM_DEFAULT = -1, STATUS_NOT_SUPPORTED = 15, MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16 };

static const int data_types[DTYPE_COMPUTABLE_END] = {
    [DTYPE_F16] = 2, [DTYPE_BF16] = 14, [DTYPE_F32] = 0, [DTYPE_F64] = 1,
    [DTYPE_C64] = 4, [DTYPE_C128] = 5,  [DTYPE_I8] = 3,  [DTYPE_I32] = 10};

struct device_memory {
    uint64_t address;
    size_t size_bytes;
};

struct cublas {
    struct peer peer;
    int (*init)(unsigned flags);
    int (*retain_context)(void **context, int device);
    int (*set_context)(void *context);
    int (*allocate)(uint64_t *address, size_t size_bytes);
    int (*deallocate)(uint64_t address);
    int (*upload)(uint64_t to, const void *from, size_t size_bytes);
    int (*download)(void *to, uint64_t from, size_t size_bytes);
    int (*create_event)(void **event, unsigned flags);
    int (*record_event)(void *event, void *stream);
    int (*wait_event)(void *event);
    int (*elapsed_ms)(float *time_ms, void *start, void *end);
    int (*load_module)(void **module, const void *text);
    int (*find_function)(void **function, void *module, const char *name);
    int (*launch)(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                  unsigned block_z, unsigned shared_bytes, void *stream, void **arguments, void **extra);
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*get_version)(void *handle, int *version);
    int (*set_math_mode)(void *handle, int mode);
    int (*gemm)(void *handle, int op_a, int op_b, int m, int n, int k, const void *alpha, uint64_t a, int a_type,
                int lda, uint64_t b, int b_type, int ldb, const void *beta, uint64_t c, int c_type, int ldc,
                int compute_type, int algorithm);
    int (*gemm_batched)(void *handle, int op_a, int op_b, int m, int n, int k, const void *alpha, uint64_t a,
                        int a_type, int lda, long long a_stride, uint64_t b, int b_type, int ldb, long long b_stride,
                        const void *beta, uint64_t c, int c_type, int ldc, long long c_stride, int batch,
                        int compute_type, int algorithm);
    void *handle, *start, *end, *hold;
    struct device_memory a, b, out;
};

static bool succeeded(int status, const char *call, struct error *err)
{
    return status == 0 || error_set(err, ERROR_DEVICE_ERROR, "%s failed with status %d", call, status);
}

static bool fit(struct cublas *blas, struct device_memory *memory, size_t size_bytes, struct error *err)
{
    if (memory->size_bytes >= size_bytes)
        return true;
    if (memory->size_bytes)
        blas->deallocate(memory->address);
    memory->size_bytes = 0;
    if (!succeeded(blas->allocate(&memory->address, size_bytes), "cuMemAlloc", err))
        return false;
    memory->size_bytes = size_bytes;
    return true;
}

static bool load(struct peer *peer, const struct sample *sample, struct error *err)
{
    struct cublas *blas = (struct cublas *)peer;
    if (sample->gemm.dtype == DTYPE_I32 || sample->gemm.dtype == DTYPE_I64)
        return error_set(err, ERROR_UNSUPPORTED, "cuBLAS has no %s product", dtype_name(sample->gemm.dtype));
    return fit(blas, &blas->a, sample->a->size_bytes, err) && fit(blas, &blas->b, sample->b->size_bytes, err) &&
           fit(blas, &blas->out, sample->out->size_bytes, err) &&
           succeeded(blas->upload(blas->a.address, sample->a->data, sample->a->size_bytes), "cuMemcpyHtoD", err) &&
           succeeded(blas->upload(blas->b.address, sample->b->data, sample->b->size_bytes), "cuMemcpyHtoD", err);
}

static int compute_type(const struct gemm *gemm)
{
    if (gemm->dtype == DTYPE_I8)
        return COMPUTE_32I;
    if (gemm->dtype == DTYPE_F64 || gemm->dtype == DTYPE_C128)
        return COMPUTE_64F;
    bool is_single = gemm->dtype == DTYPE_F32 || gemm->dtype == DTYPE_C64;
    return is_single && gemm->method.precision == PRECISION_TF32 ? COMPUTE_32F_FAST_TF32 : COMPUTE_32F;
}

/* cuBLAS is column-major, so it is asked for the transpose: b' @ a'. */
static bool enqueue_product(const struct cublas *blas, const struct gemm *gemm, struct error *err)
{
    struct blas_operand a = blas_operand(&gemm->a, gemm->m, gemm->k);
    struct blas_operand b = blas_operand(&gemm->b, gemm->k, gemm->n);
    struct blas_scalars scalars = blas_scalars(gemm->dtype);
    int type = data_types[gemm->dtype];
    int out_type = data_types[gemm->out.dtype];
    int m = (int)gemm->m;
    int n = (int)gemm->n;
    int k = (int)gemm->k;
    int status = gemm->batch == 1
                     ? blas->gemm(blas->handle, b.transposed, a.transposed, n, m, k, scalars.alpha, blas->b.address,
                                  type, b.leading, blas->a.address, type, a.leading, scalars.beta, blas->out.address,
                                  out_type, n, compute_type(gemm), ALGORITHM_DEFAULT)
                     : blas->gemm_batched(blas->handle, b.transposed, a.transposed, n, m, k, scalars.alpha,
                                          blas->b.address, type, b.leading, gemm->k * gemm->n, blas->a.address, type,
                                          a.leading, gemm->m * gemm->k, scalars.beta, blas->out.address, out_type, n,
                                          gemm->m * gemm->n, (int)gemm->batch, compute_type(gemm), ALGORITHM_DEFAULT);
    if (status == STATUS_NOT_SUPPORTED)
        return error_set(err, ERROR_UNSUPPORTED, "cuBLAS does not support these sizes in %s", dtype_name(gemm->dtype));
    return succeeded(status, "cublasGemmEx", err);
}

/* Keeps one thread busy while the host is still inside cuBLAS, so that the events span the device's work alone. The
   daemon's queue is held by a kernel too, and for about as long. */
static const char HOLD_PTX[] = ".version 7.0\n.target sm_70\n.address_size 64\n"
                               ".visible .entry hold() { .reg .u64 now, end; .reg .pred waits;\n"
                               "mov.u64 end, %globaltimer; add.u64 end, end, 700000;\n"
                               "AGAIN: mov.u64 now, %globaltimer; setp.lt.u64 waits, now, end; @waits bra AGAIN; }\n";

static bool run(struct peer *peer, const struct sample *sample, double *time_ms, struct error *err)
{
    struct cublas *blas = (struct cublas *)peer;
    float elapsed_ms = 0;
    bool ok = succeeded(blas->launch(blas->hold, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL), "cuLaunchKernel", err) &&
              succeeded(blas->record_event(blas->start, NULL), "cuEventRecord", err) &&
              enqueue_product(blas, &sample->gemm, err) &&
              succeeded(blas->record_event(blas->end, NULL), "cuEventRecord", err);
    ok = ok && succeeded(blas->wait_event(blas->end), "cuEventSynchronize", err) &&
         succeeded(blas->elapsed_ms(&elapsed_ms, blas->start, blas->end), "cuEventElapsedTime", err);
    *time_ms = elapsed_ms;
    return ok;
}

static bool fetch(struct peer *peer, struct sample *sample, struct error *err)
{
    const struct cublas *blas = (struct cublas *)peer;
    return succeeded(blas->download(sample->out->data, blas->out.address, sample->out->size_bytes), "cuMemcpyDtoH",
                     err);
}

/* Device memory and events go with the process's CUDA context. */
static void close_cublas(struct peer *peer)
{
    struct cublas *blas = (struct cublas *)peer;
    if (blas->handle)
        blas->destroy(blas->handle);
    free(blas);
}

static bool bind_libraries(struct cublas *blas, struct error *err)
{
    const struct symbol driver[] = {{"cuInit", &blas->init},
                                    {"cuDevicePrimaryCtxRetain", &blas->retain_context},
                                    {"cuCtxSetCurrent", &blas->set_context},
                                    {"cuMemAlloc_v2", &blas->allocate},
                                    {"cuMemFree_v2", &blas->deallocate},
                                    {"cuMemcpyHtoD_v2", &blas->upload},
                                    {"cuMemcpyDtoH_v2", &blas->download},
                                    {"cuEventCreate", &blas->create_event},
                                    {"cuEventRecord", &blas->record_event},
                                    {"cuEventSynchronize", &blas->wait_event},
                                    {"cuEventElapsedTime", &blas->elapsed_ms},
                                    {"cuModuleLoadData", &blas->load_module},
                                    {"cuModuleGetFunction", &blas->find_function},
                                    {"cuLaunchKernel", &blas->launch},
                                    {NULL, NULL}};
    const struct symbol library[] = {{"cublasCreate_v2", &blas->create},
                                     {"cublasDestroy_v2", &blas->destroy},
                                     {"cublasGetVersion_v2", &blas->get_version},
                                     {"cublasSetMathMode", &blas->set_math_mode},
                                     {"cublasGemmEx", &blas->gemm},
                                     {"cublasGemmStridedBatchedEx", &blas->gemm_batched},
                                     {NULL, NULL}};
    return peer_bind("BENCH_CUDA_DRIVER", (const char *[]){"libcuda.so.1", NULL}, driver, err) &&
           peer_bind("BENCH_CUBLAS", (const char *[]){"libcublas.so.13", "libcublas.so.12", NULL}, library, err);
}

static bool start(struct cublas *blas, struct error *err)
{
    void *context = NULL, *module = NULL;
    int version = 0;
    bool ok = bind_libraries(blas, err) && succeeded(blas->init(0), "cuInit", err) &&
              succeeded(blas->retain_context(&context, 0), "cuDevicePrimaryCtxRetain", err) &&
              succeeded(blas->set_context(context), "cuCtxSetCurrent", err) &&
              succeeded(blas->create_event(&blas->start, 0), "cuEventCreate", err) &&
              succeeded(blas->create_event(&blas->end, 0), "cuEventCreate", err) &&
              succeeded(blas->load_module(&module, HOLD_PTX), "cuModuleLoadData", err) &&
              succeeded(blas->find_function(&blas->hold, module, "hold"), "cuModuleGetFunction", err) &&
              succeeded(blas->create(&blas->handle), "cublasCreate", err) &&
              /* Sums of halves stay in f32 throughout, as the daemon's do. */
              succeeded(blas->set_math_mode(blas->handle, MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
                        "cublasSetMathMode", err) &&
              succeeded(blas->get_version(blas->handle, &version), "cublasGetVersion", err);
    (void)snprintf(blas->peer.description, sizeof blas->peer.description, "cuBLAS %d.%d.%d", version / 10000,
                   version / 100 % 100, version % 100);
    return ok;
}

struct peer *cublas_open(struct error *err)
{
    struct cublas *blas = calloc(1, sizeof *blas);
    if (!blas) {
        (void)error_out_of_memory(err);
        return NULL;
    }
    blas->peer = (struct peer){.name = "cuBLAS", .load = load, .run = run, .fetch = fetch, .close = close_cublas};
    if (!start(blas, err)) {
        close_cublas(&blas->peer);
        return NULL;
    }
    return &blas->peer;
}
