#include "blas/stand_in.h"

enum { CBLAS_NO_TRANS = 111, CBLAS_TRANS, CBLAS_CONJ_TRANS, CBLAS_UPPER = 121, CBLAS_LOWER };

char transpose_letter(int number)
{
    return number == CBLAS_NO_TRANS ? 'N' : number == CBLAS_TRANS ? 'T' : number == CBLAS_CONJ_TRANS ? 'C' : '?';
}

char triangle_letter(int number)
{
    return number == CBLAS_UPPER ? 'U' : number == CBLAS_LOWER ? 'L' : '?';
}

static bool is_letter(char given, char capital)
{
    return given == capital || given == capital - 'A' + 'a';
}

static bool read_transpose(char letter, enum matmul_dtype dtype, enum matmul_transpose *transpose)
{
    *transpose = is_letter(letter, 'N')                        ? MATMUL_AS_STORED
                 : is_letter(letter, 'C') && is_complex(dtype) ? MATMUL_CONJUGATED
                                                               : MATMUL_TRANSPOSED;
    return is_letter(letter, 'N') || is_letter(letter, 'T') || is_letter(letter, 'C');
}

static void read_scalar(const void *scalar, enum matmul_dtype dtype, double parts[2])
{
    for (int i = 0; i <= is_complex(dtype); i++)
        parts[i] = is_double(dtype) ? ((const double *)scalar)[i] : ((const float *)scalar)[i];
}

static struct matmul_gemm outline(const struct blas_arguments *arguments)
{
    return (struct matmul_gemm){.dtype = arguments->dtype,
                                .m = arguments->m,
                                .n = arguments->n,
                                .k = arguments->k,
                                .a = {arguments->a, arguments->lda, MATMUL_AS_STORED},
                                .b = {arguments->b, arguments->ldb, MATMUL_AS_STORED},
                                .c = arguments->c,
                                .c_leading = arguments->ldc};
}

static bool complete(const struct blas_arguments *arguments, struct matmul_gemm *gemm)
{
    read_scalar(arguments->alpha, gemm->dtype, gemm->alpha);
    read_scalar(arguments->beta, gemm->dtype, gemm->beta);
    return (arguments->order == CBLAS_ROW_MAJOR || arguments->order == CBLAS_COLUMN_MAJOR) && gemm->m >= 0 &&
           gemm->n >= 0 && gemm->k >= 0 && gemm->a.leading >= (gemm->a.transpose ? gemm->k : gemm->m) &&
           gemm->b.leading >= (gemm->b.transpose ? gemm->n : gemm->k) && gemm->c_leading >= gemm->m;
}

bool describe_gemm(const struct blas_arguments *arguments, struct matmul_gemm *gemm)
{
    *gemm = outline(arguments);
    if (!read_transpose(arguments->trans_a, gemm->dtype, &gemm->a.transpose) ||
        !read_transpose(arguments->trans_b, gemm->dtype, &gemm->b.transpose))
        return false;
    /* A row-major matrix is its transpose by columns. */
    if (arguments->order == CBLAS_ROW_MAJOR) {
        struct matmul_columns a = gemm->a;
        gemm->a = gemm->b;
        gemm->b = a;
        gemm->m = arguments->n;
        gemm->n = arguments->m;
    }
    return complete(arguments, gemm);
}

bool describe_syrk(const struct blas_arguments *arguments, struct matmul_gemm *gemm)
{
    *gemm = outline(arguments);
    enum matmul_transpose transpose;
    bool is_upper = is_letter(arguments->triangle, 'U'), is_row_major = arguments->order == CBLAS_ROW_MAJOR;
    if (!read_transpose(arguments->trans_a, gemm->dtype, &transpose) || transpose == MATMUL_CONJUGATED ||
        !(is_upper || is_letter(arguments->triangle, 'L')))
        return false;
    gemm->part = is_upper != is_row_major ? MATMUL_UPPER : MATMUL_LOWER;
    gemm->b = gemm->a;
    bool transposes_first = (transpose == MATMUL_TRANSPOSED) != is_row_major;
    (transposes_first ? &gemm->a : &gemm->b)->transpose = MATMUL_TRANSPOSED;
    return complete(arguments, gemm);
}
