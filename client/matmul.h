/* libmatmul: a client for matmuld. A client keeps its connection open between calls; use each from one thread at a
   time. Every call that returns false leaves the reason in matmul_error(). */
#ifndef MATMUL_H
#define MATMUL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum { MATMUL_MAX_AXES = 8, MATMUL_JOB_ID_BYTES = 33 };

enum matmul_dtype {
    MATMUL_F16 = 1,
    MATMUL_BF16,
    MATMUL_F32,
    MATMUL_F64,
    MATMUL_C64,
    MATMUL_C128,
    MATMUL_I8,
    MATMUL_I32,
    MATMUL_I64
};

/* Row-major and little-endian. */
struct matmul_array {
    enum matmul_dtype dtype;
    int rank;
    int64_t shape[MATMUL_MAX_AXES];
    const void *data;
};

/* Set one of array, name and file; or none, for an absent b or c. */
struct matmul_operand {
    const struct matmul_array *array;
    const char *name; /* of a stored matrix */
    const void *file; /* the bytes of a .npy, CSV, .npz or safetensors file, gzipped or not, or of a JSON operand */
    size_t file_bytes;
};

/* In a search, a has the queries, b the rows, and c the mask if there is one. The other filters are options, such
   as "labels=tenants", "label=7", "threshold=0.9" and "rows=0:100". The reply has indices.
   A solve gives x with a @ x = b. A factorization takes a alone, and its reply has the pivots as indices unless the
   options say "assume=positive". */
enum matmul_operation { MATMUL_PRODUCT, MATMUL_ADD, MATMUL_EINSUM, MATMUL_SEARCH, MATMUL_SOLVE, MATMUL_FACTOR };

struct matmul_call {
    enum matmul_operation operation;
    struct matmul_operand a, b, c;
    const char *const *options; /* "trans_a=true", "equation=ij,jk", ..., ending with NULL; may be NULL */
};

/* An einsum of 1 to 32 operands. */
struct matmul_einsum {
    const char *equation;
    const struct matmul_operand *operands;
    int operand_count; /* one more than the equation takes is c */
    const char *const *options;
};

struct matmul_input {
    const char *name; /* by which steps use it */
    struct matmul_operand operand;
};

/* Several steps that run as one job. The result is the last one's. */
struct matmul_steps {
    const char *json; /* the list that /v1/steps takes; with no inputs, it may be that route's whole body */
    const struct matmul_input *inputs;
    int input_count;
    const char *const *options; /* of the request, such as "device=gpu" */
};

/* Release it with matmul_reply_free(); a failed call leaves it empty. */
struct matmul_reply {
    char *body; /* as the daemon sent it, followed by a NUL */
    size_t body_bytes;
    struct matmul_array result, indices; /* within body, when that is .npy; otherwise their data is NULL */
    int device;
    char kernel[16];
    double queue_ms, compile_ms, kernel_ms, total_ms;
};

struct matmul_error {
    int status; /* the HTTP status; zero if no reply came */
    /* The daemon's, such as "shape_mismatch"; or "connection", "bad_reply", "usage", "aborted",
       "out_of_memory" or "not_modified". */
    char code[32];
    char text[1024]; /* a sentence for people */
};

enum matmul_job_state { MATMUL_QUEUED, MATMUL_RUNNING, MATMUL_DONE, MATMUL_FAILED, MATMUL_CANCELLED };

struct matmul_client;

/* url is http://, https:// or unix:PATH. NULL takes MATMUL_URL, or else http://127.0.0.1:8080, and a NULL token takes
   MATMUL_TOKEN. Returns NULL only when out of memory. */
struct matmul_client *matmul_open(const char *url, const char *token);
void matmul_close(struct matmul_client *client);

const struct matmul_error *matmul_error(const struct matmul_client *client);

/* How long a call may spend on the waits that Retry-After asks for, and on waiting for a daemon that this client has
   reached before to take connections again. 60 s at first; zero never retries. */
void matmul_set_retry_s(struct matmul_client *client, double seconds);

/* The caller that an operator's client acts as: at first MATMUL_CALLER, and NULL for none. Set it before any call. */
bool matmul_set_caller(struct matmul_client *client, const char *name);

/* The certificates to trust for https, in place of the system's. */
bool matmul_set_ca_file(struct matmul_client *client, const char *path);

/* Called during transfers, and about ten times a second while waiting. A total is zero while unknown.
   Returning false aborts the call. */
typedef bool matmul_progress(void *context, int64_t sent_bytes, int64_t send_total, int64_t received_bytes,
                             int64_t receive_total);
void matmul_set_progress(struct matmul_client *client, matmul_progress *progress, void *context);

/* The result comes as .npy, unless the options have `format` or `store`. */
bool matmul_compute(struct matmul_client *client, const struct matmul_call *call, struct matmul_reply *reply);

/* The same, into out->data, which has the result's type and shape and may overlap the operands. reply->result is *out.
   After a failure, memory from matmul_allocate() may hold part of a result; any other is unchanged. */
bool matmul_compute_into(struct matmul_client *client, const struct matmul_call *call, const struct matmul_array *out,
                         struct matmul_reply *reply);

/* As matmul_compute_into(), or where `out` is NULL, as matmul_compute(). */
bool matmul_compute_einsum(struct matmul_client *client, const struct matmul_einsum *einsum,
                           const struct matmul_array *out, struct matmul_reply *reply);
bool matmul_compute_steps(struct matmul_client *client, const struct matmul_steps *steps,
                          const struct matmul_array *out, struct matmul_reply *reply);

/* Zeroed memory in which operands and `out` reach a daemon on this host with no copy. With any other daemon it is
   ordinary memory. A child of fork() shares it. It lasts until matmul_free() or matmul_close(). NULL on failure. */
void *matmul_allocate(struct matmul_client *client, size_t size_bytes);
void matmul_free(struct matmul_client *client, void *memory);

enum matmul_transpose { MATMUL_AS_STORED, MATMUL_TRANSPOSED, MATMUL_CONJUGATED /* and transposed */ };
enum matmul_part { MATMUL_WHOLE, MATMUL_UPPER, MATMUL_LOWER };

/* Column-major, as in BLAS. */
struct matmul_columns {
    const void *data;
    int64_t leading; /* elements from one column to the next */
    enum matmul_transpose transpose;
};

/* c = alpha * op(a) @ op(b) + beta * c, where op(a) is m x k and op(b) is k x n. */
struct matmul_gemm {
    enum matmul_dtype dtype;
    int64_t m, n, k;
    double alpha[2], beta[2]; /* real and imaginary parts */
    struct matmul_columns a, b;
    void *c;
    int64_t c_leading;
    enum matmul_part part; /* of c; the rest is neither read nor written */
};

/* A failure leaves c as it was. The reply gives the device and the timings. */
bool matmul_gemm(struct matmul_client *client, const struct matmul_gemm *gemm, struct matmul_reply *reply);

/* Stored matrices. Options are as in a call: dtype, ttl_s and those for files to put or append; format and rows, as in
   "rows=10:20", to get. Each also takes "if_match=ETAG" and "if_none_match=ETAG", where * stands for any. A condition
   that does not hold fails with "precondition_failed", or for a get's if_none_match with "not_modified". */
bool matmul_put(struct matmul_client *client, const char *name, const struct matmul_operand *matrix,
                const char *const *options);
bool matmul_get(struct matmul_client *client, const char *name, const char *const *options, struct matmul_reply *reply);
bool matmul_delete(struct matmul_client *client, const char *name);
bool matmul_delete_if(struct matmul_client *client, const char *name, const char *const *options);

/* Adds rows to a matrix, or creates it. *first_row, unless that is NULL, is where they begin. */
bool matmul_append(struct matmul_client *client, const char *name, const struct matmul_operand *rows,
                   const char *const *options, int64_t *first_row);

/* Replaces the rows that `at` lists, such as "3,7,10:20", with these, in that order. */
bool matmul_overwrite(struct matmul_client *client, const char *name, const char *at, const struct matmul_operand *rows,
                      const char *const *options);

/* That of the matrix which the client's latest call wrote or got; otherwise "". */
const char *matmul_etag(const struct matmul_client *client);

/* The daemon's JSON documents, in reply->body. */
bool matmul_list_matrices(struct matmul_client *client, struct matmul_reply *reply);
bool matmul_list_matrices_with_prefix(struct matmul_client *client, const char *prefix, struct matmul_reply *reply);
bool matmul_list_devices(struct matmul_client *client, struct matmul_reply *reply);
bool matmul_list_jobs(struct matmul_client *client, struct matmul_reply *reply);
bool matmul_status(struct matmul_client *client, struct matmul_reply *reply);

/* Deletes the caller's own matrices whose names begin so. The JSON in reply->body counts them. */
bool matmul_delete_with_prefix(struct matmul_client *client, const char *prefix, struct matmul_reply *reply);

/* Jobs. Waiting returns after wait_ms at the latest. Deleting cancels an unfinished job and frees a finished one. */
bool matmul_job_submit(struct matmul_client *client, const struct matmul_call *call, char id[MATMUL_JOB_ID_BYTES]);
bool matmul_job_submit_einsum(struct matmul_client *client, const struct matmul_einsum *einsum,
                              char id[MATMUL_JOB_ID_BYTES]);
bool matmul_job_submit_steps(struct matmul_client *client, const struct matmul_steps *steps,
                             char id[MATMUL_JOB_ID_BYTES]);
bool matmul_job_wait(struct matmul_client *client, const char *id, int wait_ms, enum matmul_job_state *state);
bool matmul_job_result(struct matmul_client *client, const char *id, struct matmul_reply *reply);
bool matmul_job_delete(struct matmul_client *client, const char *id);

void matmul_reply_free(struct matmul_reply *reply);

/* "f32"; NULL, and a size of zero, for a number that is no type. */
const char *matmul_dtype_name(enum matmul_dtype dtype);
size_t matmul_dtype_size(enum matmul_dtype dtype);

const char *matmul_job_state_name(enum matmul_job_state state);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
