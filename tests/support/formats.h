/* Tensors to and from the formats of the API. */
#pragma once

#include "support/http.h"
#include "support/tensor.h"

/* A file as numpy.save() writes it. */
struct bytes npy_encode(const struct tensor *tensor);

/* A file with exactly this header text, unpadded. */
struct bytes npy_assemble(int major_version, const char *header, struct bytes data);

/* Reads one little-endian, row-major file from the front of *stream, and moves past it. */
struct tensor *npy_decode(struct bytes *stream);

/* Nested arrays, with enough digits to be exact. */
char *tensor_json(const struct tensor *tensor);
char *base64_encode(struct bytes bytes);

/* The result in a 200 reply of any format; of a binary one with top_k, the values. */
struct tensor *reply_tensor(struct reply reply);
