/* CLBlast in f32 and f64, in a context of its own, timed by the device's clock across all of its kernels. */
#include <CL/cl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench/peer.h"

enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111, TRANSPOSE = 112 };
enum { GATE_US = 1000 };
enum slot { SLOT_A, SLOT_B, SLOT_OUT, SLOT_TEMPORARY, SLOT_COUNT };

#define SHAPE_PARAMS int, int, int, size_t, size_t, size_t
#define DENSE_PARAMS cl_mem, size_t, size_t
#define GEMM_OF(scalar)                                                                                                \
    (SHAPE_PARAMS, scalar, DENSE_PARAMS, DENSE_PARAMS, scalar, DENSE_PARAMS, cl_command_queue *, cl_event *, cl_mem)
#define BATCHED_OF(scalar)                                                                                             \
    (SHAPE_PARAMS, scalar, DENSE_PARAMS, size_t, DENSE_PARAMS, size_t, scalar, DENSE_PARAMS, size_t, size_t,           \
     cl_command_queue *, cl_event *)

typedef int temporary_size_function(SHAPE_PARAMS, size_t, size_t, size_t, size_t, size_t, size_t, cl_command_queue *,
                                    size_t *);

struct clblast {
    struct peer peer;
    int(*sgemm) GEMM_OF(float);
    int(*dgemm) GEMM_OF(double);
    int(*sgemm_batched) BATCHED_OF(float);
    int(*dgemm_batched) BATCHED_OF(double);
    temporary_size_function *sgemm_temporary_size, *dgemm_temporary_size;
    cl_context context;
    cl_command_queue queue;
    cl_mem buffers[SLOT_COUNT];
    size_t buffer_bytes[SLOT_COUNT];
    int op_a, op_b;
    size_t lda, ldb;
};

static bool succeeded(int status, const char *call, struct error *err)
{
    return status == 0 || error_set(err, ERROR_DEVICE_ERROR, "CLBlast: %s failed with status %d", call, status);
}

/* With `data` NULL the buffer is cleared, which makes the driver back it now and not during a timed run. */
static bool fill(struct clblast *blast, enum slot slot, const void *data, size_t size_bytes, struct error *err)
{
    cl_int status = CL_SUCCESS;
    if (size_bytes > blast->buffer_bytes[slot]) {
        if (blast->buffers[slot])
            clReleaseMemObject(blast->buffers[slot]);
        blast->buffers[slot] = clCreateBuffer(blast->context, CL_MEM_READ_WRITE, size_bytes, NULL, &status);
        blast->buffer_bytes[slot] = status == CL_SUCCESS ? size_bytes : 0;
        if (status == CL_SUCCESS && !data)
            status = clEnqueueFillBuffer(blast->queue, blast->buffers[slot], &(cl_int){0}, sizeof(cl_int), 0,
                                         size_bytes, 0, NULL, NULL);
    }
    if (status == CL_SUCCESS && data)
        status = clEnqueueWriteBuffer(blast->queue, blast->buffers[slot], CL_TRUE, 0, size_bytes, data, 0, NULL, NULL);
    return succeeded(status, "filling a buffer", err);
}

static bool load(struct peer *peer, const struct sample *sample, struct error *err)
{
    struct clblast *blast = (struct clblast *)peer;
    const struct gemm *gemm = &sample->gemm;
    if (gemm->dtype != DTYPE_F32 && gemm->dtype != DTYPE_F64)
        return error_set(err, ERROR_UNSUPPORTED, "CLBlast is measured in f32 and f64 only");
    struct blas_operand a = blas_operand(&gemm->a, gemm->m, gemm->k);
    struct blas_operand b = blas_operand(&gemm->b, gemm->k, gemm->n);
    blast->op_a = a.transposed ? TRANSPOSE : NO_TRANSPOSE;
    blast->op_b = b.transposed ? TRANSPOSE : NO_TRANSPOSE;
    blast->lda = a.leading;
    blast->ldb = b.leading;
    size_t temporary_bytes = 0;
    int status = (gemm->dtype == DTYPE_F32 ? blast->sgemm_temporary_size : blast->dgemm_temporary_size)(
        ROW_MAJOR, blast->op_a, blast->op_b, gemm->m, gemm->n, gemm->k, 0, blast->lda, 0, blast->ldb, 0, gemm->n,
        &blast->queue, &temporary_bytes);
    return succeeded(status, "GemmTempBufferSize", err) &&
           fill(blast, SLOT_TEMPORARY, NULL, temporary_bytes + sizeof(cl_int), err) &&
           fill(blast, SLOT_OUT, NULL, sample->out->size_bytes, err) &&
           fill(blast, SLOT_A, sample->a->data, sample->a->size_bytes, err) &&
           fill(blast, SLOT_B, sample->b->data, sample->b->size_bytes, err);
}

static int enqueue_product(struct clblast *blast, const struct gemm *gemm, cl_event *last)
{
    const cl_mem *buffers = blast->buffers;
    size_t m = gemm->m;
    size_t n = gemm->n;
    size_t k = gemm->k;
#define SINGLE(function)                                                                                               \
    function(ROW_MAJOR, blast->op_a, blast->op_b, m, n, k, 1, buffers[SLOT_A], 0, blast->lda, buffers[SLOT_B], 0,      \
             blast->ldb, 0, buffers[SLOT_OUT], 0, n, &blast->queue, last, buffers[SLOT_TEMPORARY])
#define BATCHED(function)                                                                                              \
    function(ROW_MAJOR, blast->op_a, blast->op_b, m, n, k, 1, buffers[SLOT_A], 0, blast->lda, (m * k),                 \
             buffers[SLOT_B], 0, blast->ldb, (k * n), 0, buffers[SLOT_OUT], 0, n, (m * n), gemm->batch, &blast->queue, \
             last)
    if (gemm->batch == 1)
        return gemm->dtype == DTYPE_F32 ? SINGLE(blast->sgemm) : SINGLE(blast->dgemm);
    return gemm->dtype == DTYPE_F32 ? BATCHED(blast->sgemm_batched) : BATCHED(blast->dgemm_batched);
}

static void *open_gate_later(void *gate)
{
    usleep(GATE_US);
    clSetUserEventStatus(gate, CL_COMPLETE);
    return NULL;
}

/*
 * CLBlast gives only its last kernel's event, so the time runs from the end of a tiny command placed just before it.
 * That command waits at a gate while the host is inside CLBlast. A thread opens the gate, in case CLBlast blocks.
 */
static bool run(struct peer *peer, const struct sample *sample, double *time_ms, struct error *err)
{
    struct clblast *blast = (struct clblast *)peer;
    cl_int status;
    cl_event gate = clCreateUserEvent(blast->context, &status);
    if (!succeeded(status, "clCreateUserEvent", err))
        return false;
    pthread_t opener;
    bool has_opener = succeeded(pthread_create(&opener, NULL, open_gate_later, gate), "pthread_create", err);
    cl_event events[2] = {NULL, NULL};
    cl_ulong ends_ns[2] = {0, 0};
    bool ok = has_opener &&
              succeeded(clEnqueueFillBuffer(blast->queue, blast->buffers[SLOT_TEMPORARY], &(cl_int){0}, sizeof(cl_int),
                                            0, sizeof(cl_int), 1, &gate, &events[0]),
                        "clEnqueueFillBuffer", err) &&
              succeeded(enqueue_product(blast, &sample->gemm, &events[1]), "Gemm", err) &&
              succeeded(clFinish(blast->queue), "clFinish", err);
    if (has_opener)
        pthread_join(opener, NULL);
    for (int i = 0; i < 2 && events[i]; i++) {
        ok = ok &&
             succeeded(clGetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_END, sizeof *ends_ns, &ends_ns[i], NULL),
                       "clGetEventProfilingInfo", err);
        clReleaseEvent(events[i]);
    }
    clReleaseEvent(gate);
    *time_ms = (double)(ends_ns[1] - ends_ns[0]) / 1e6;
    return ok;
}

static bool fetch(struct peer *peer, struct sample *sample, struct error *err)
{
    const struct clblast *blast = (struct clblast *)peer;
    return succeeded(clEnqueueReadBuffer(blast->queue, blast->buffers[SLOT_OUT], CL_TRUE, 0, sample->out->size_bytes,
                                         sample->out->data, 0, NULL, NULL),
                     "clEnqueueReadBuffer", err);
}

static void close_clblast(struct peer *peer)
{
    struct clblast *blast = (struct clblast *)peer;
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        if (blast->buffers[slot])
            clReleaseMemObject(blast->buffers[slot]);
    }
    if (blast->queue)
        clReleaseCommandQueue(blast->queue);
    if (blast->context)
        clReleaseContext(blast->context);
    free(blast);
}

static bool start(struct clblast *blast, cl_device_id device, struct error *err)
{
    const struct symbol symbols[] = {{"CLBlastSgemmWithTempBuffer", &blast->sgemm},
                                     {"CLBlastDgemmWithTempBuffer", &blast->dgemm},
                                     {"CLBlastSgemmStridedBatched", &blast->sgemm_batched},
                                     {"CLBlastDgemmStridedBatched", &blast->dgemm_batched},
                                     {"CLBlastSGemmTempBufferSize", &blast->sgemm_temporary_size},
                                     {"CLBlastDGemmTempBufferSize", &blast->dgemm_temporary_size},
                                     {NULL, NULL}};
    if (!peer_bind("BENCH_CLBLAST", (const char *[]){"libclblast.so.1", NULL}, symbols, err))
        return false;
    cl_int status;
    blast->context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    if (!succeeded(status, "clCreateContext", err))
        return false;
    const cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    blast->queue = clCreateCommandQueueWithProperties(blast->context, device, properties, &status);
    return succeeded(status, "clCreateCommandQueueWithProperties", err);
}

struct peer *clblast_open(const struct device_handle *handle, struct error *err)
{
    struct clblast *blast = calloc(1, sizeof *blast);
    if (!blast) {
        (void)error_out_of_memory(err);
        return NULL;
    }
    blast->peer = (struct peer){.name = "CLBlast",
                                .description = "CLBlast (stock tuning)",
                                .load = load,
                                .run = run,
                                .fetch = fetch,
                                .close = close_clblast};
    if (!start(blast, handle->id, err)) {
        close_clblast(&blast->peer);
        return NULL;
    }
    return &blast->peer;
}
