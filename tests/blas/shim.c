/* Preloaded into the reference BLAS testers, this sends their gemm calls to the daemon at BLAS_SHIM_URL. */
#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct element {
    const char *descr;
    size_t part_bytes, part_count;
};

struct matrix {
    char *data; /* column-major */
    int rows, columns, leading;
};

static _Noreturn void give_up(const char *why, const char *detail)
{
    fprintf(stderr, "BLAS shim: %s: %s\n", why, detail);
    exit(1);
}

static size_t element_bytes(const struct element *element)
{
    return element->part_bytes * element->part_count;
}

static char *element_at(const struct element *element, struct matrix matrix, int row, int column)
{
    return matrix.data + ((size_t)column * matrix.leading + row) * element_bytes(element);
}

/* In Fortran order, so that the daemon does all the transposing. */
static void write_npy(FILE *body, const struct element *element, struct matrix matrix)
{
    char header[118];
    snprintf(header, sizeof header, "{'descr': '%s', 'fortran_order': True, 'shape': (%d, %d), }", element->descr,
             matrix.rows, matrix.columns);
    fprintf(body, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, (int)sizeof header, 0, (int)sizeof header - 1, header);
    for (int column = 0; column < matrix.columns; column++)
        fwrite(element_at(element, matrix, 0, column), element_bytes(element), matrix.rows, body);
}

static void write_scalar(FILE *url, const char *name, const struct element *element, const void *value)
{
    fprintf(url, "&%s=", name);
    for (size_t i = 0; i < element->part_count; i++)
        fprintf(url, "%s%.17g", i ? "," : "",
                element->part_bytes == sizeof(float) ? ((const float *)value)[i] : ((const double *)value)[i]);
}

static const char *transpose_option(char letter)
{
    return letter == 'N' ? "false" : letter == 'T' ? "true" : "conj";
}

struct buffer {
    FILE *stream;
    char *data;
    size_t size;
};

static void buffer_open(struct buffer *buffer)
{
    buffer->stream = open_memstream(&buffer->data, &buffer->size);
    if (!buffer->stream)
        give_up("cannot make a buffer", "out of memory");
}

static void post(const char *url, const struct buffer *body, struct buffer *reply)
{
    static CURL *curl; /* one connection for the whole run */
    if (!curl)
        curl = curl_easy_init();
    buffer_open(reply);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body->data);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)body->size);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply->stream);
    CURLcode code = curl_easy_perform(curl);
    fclose(reply->stream);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    if (code != CURLE_OK || status != 200)
        give_up(url, code != CURLE_OK ? curl_easy_strerror(code) : reply->data);
}

static void gemm(const struct element *element, char trans_a, char trans_b, const void *alpha, struct matrix a,
                 struct matrix b, const void *beta, struct matrix c)
{
    const char *daemon_url = getenv("BLAS_SHIM_URL");
    if (!daemon_url)
        give_up("BLAS_SHIM_URL", "not set");
    struct buffer url, body, reply;
    buffer_open(&url);
    fprintf(url.stream, "%s/v1/matmul?format=raw&trans_a=%s&trans_b=%s", daemon_url, transpose_option(trans_a),
            transpose_option(trans_b));
    write_scalar(url.stream, "alpha", element, alpha);
    write_scalar(url.stream, "beta", element, beta);
    fclose(url.stream);
    buffer_open(&body);
    write_npy(body.stream, element, a);
    write_npy(body.stream, element, b);
    write_npy(body.stream, element, c);
    fclose(body.stream);
    post(url.data, &body, &reply);
    size_t size_bytes = element_bytes(element);
    if (reply.size != size_bytes * c.rows * c.columns)
        give_up(url.data, "the reply has the wrong length");
    for (int i = 0; i < c.rows * c.columns; i++)
        memcpy(element_at(element, c, i / c.columns, i % c.columns), reply.data + i * size_bytes, size_bytes);
    free(url.data);
    free(body.data);
    free(reply.data);
}

static struct matrix as_stored(void *data, char transpose, int rows, int columns, int leading)
{
    return transpose == 'N' ? (struct matrix){data, rows, columns, leading}
                            : (struct matrix){data, columns, rows, leading};
}

#define DEFINE_GEMM(name, ...)                                                                                         \
    void name(const char *trans_a, const char *trans_b, const int *m, const int *n, const int *k, const void *alpha,   \
              void *a, const int *lda, void *b, const int *ldb, const void *beta, void *c, const int *ldc)             \
    {                                                                                                                  \
        gemm(&(struct element){__VA_ARGS__}, *trans_a, *trans_b, alpha, as_stored(a, *trans_a, *m, *k, *lda),          \
             as_stored(b, *trans_b, *k, *n, *ldb), beta, as_stored(c, 'N', *m, *n, *ldc));                             \
    }

DEFINE_GEMM(sgemm_, "<f4", sizeof(float), 1)
DEFINE_GEMM(dgemm_, "<f8", sizeof(double), 1)
DEFINE_GEMM(cgemm_, "<c8", sizeof(float), 2)
DEFINE_GEMM(zgemm_, "<c16", sizeof(double), 2)
