#include "ops/product/likely.h"

#define SQUARES(size)                                                                                                  \
    {                                                                                                                  \
        .operands = { {.shape = {size, size}}, {.shape = {size, size}} }                                               \
    }
#define BY_WEIGHTS(rows, trans)                                                                                        \
    {                                                                                                                  \
        {{.shape = {rows, 4096}}, {{4096, 4096}, .is_stored = true}}, .trans_b = (trans)                               \
    }

const struct likely_call likely_products[] = {SQUARES(1024),
                                              SQUARES(4),
                                              SQUARES(256),
                                              SQUARES(4096),
                                              BY_WEIGHTS(4096, TRANSPOSE_NONE),
                                              BY_WEIGHTS(1, TRANSPOSE_NONE),
                                              BY_WEIGHTS(1, TRANSPOSE_SWAP),
                                              BY_WEIGHTS(32, TRANSPOSE_NONE),
                                              BY_WEIGHTS(32, TRANSPOSE_SWAP),
                                              END_OF_CALLS};

/* x @ w and x @ w.T, with an x of this type, a bias or none, and further options. */
#define LAYERS(x_dtype, has_bias, ...)                                                                                 \
    {{{{SENT_ROWS, STORED_ROWS}, .dtype = (x_dtype)}, THE_STORED_MATRIX, {.shape = {(has_bias)*STORED_COLS}}},         \
     .trans_b = TRANSPOSE_NONE,                                                                                        \
     __VA_ARGS__},                                                                                                     \
    {                                                                                                                  \
        {{{SENT_ROWS, STORED_COLS}, .dtype = (x_dtype)}, THE_STORED_MATRIX, {.shape = {(has_bias)*STORED_ROWS}}},      \
            .trans_b = TRANSPOSE_SWAP, __VA_ARGS__                                                                     \
    }
#define WITH_AND_WITHOUT_BIAS(...) LAYERS(DTYPE_NONE, false, __VA_ARGS__), LAYERS(DTYPE_NONE, true, __VA_ARGS__)

const struct likely_call likely_products_with_matrix[] = {
    WITH_AND_WITHOUT_BIAS(),
    WITH_AND_WITHOUT_BIAS(.top_k = 5),
    {.operands = {THE_STORED_MATRIX, {.shape = {STORED_COLS, SENT_ROWS}}}},
    {{THE_STORED_MATRIX, {.shape = {STORED_ROWS, SENT_ROWS}}}, .trans_a = TRANSPOSE_SWAP},
    {{THE_STORED_MATRIX, THE_STORED_MATRIX}, .trans_a = TRANSPOSE_SWAP},
    LAYERS(DTYPE_F32, false, ),
    WITH_AND_WITHOUT_BIAS(.out_dtype = DTYPE_F32),
    WITH_AND_WITHOUT_BIAS(.activation = ACTIVATION_RELU),
    WITH_AND_WITHOUT_BIAS(.activation = ACTIVATION_GELU),
    WITH_AND_WITHOUT_BIAS(.activation = ACTIVATION_SILU),
    WITH_AND_WITHOUT_BIAS(.activation = ACTIVATION_GELU_TANH),
    END_OF_CALLS};
