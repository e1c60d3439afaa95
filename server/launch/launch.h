/* One kernel launch: its work size and its arguments. It is plain data, which opencl/ executes. */
#pragma once

#include "array/dtype.h"
#include "base/arith.h"
#include "base/interval.h"
#include "launch/range.h"

enum { LAUNCH_MAX_ARGS = 41, LAUNCH_ARG_BYTES = 800 };

/* Lets a launch that fills a buffer from plan_derive_matrix() run on some of the rows. The kernel's first two arguments
   are longs, the first item to do and the end, and each work-group along the first axis does items_per_group. Counting
   from item zero, every `items` of them make the next `rows` rows of the copy. */
struct row_map {
    int64_t rows, items, items_per_group;
};

/* Moves a range of `home`, a buffer in the host's memory, to or from the buffer that is a launch's only argument. */
struct transfer {
    int home;
    struct range range;
    bool is_download;
    bool overlaps; /* it runs beside the later launches of its slice and, if it is an upload, beside the earlier too */
};

struct launch {
    int program;        /* index into the plan's programs */
    const char *kernel; /* a static string; NULL if the launch is a transfer */
    struct transfer transfer;
    int64_t groups[3]; /* work-groups along each axis */
    int64_t group_size[3];
    double estimate_s;      /* for the whole piece of work that this launch is part of */
    int64_t bookmark_count; /* one for each work-group if it takes LAUNCH_PAUSE; otherwise zero */
    bool begins_slice;
    int fills; /* the derived buffer that it writes, if it writes only that and the status; else -1 */
    /* When only some rows of that buffer are stale, a launch with neither of these runs whole. */
    struct row_map row_map;
    bool is_made_once; /* it does not run then: what it made from the earlier rows stays, in that same buffer */
    int arg_count, value_bytes;
    struct launch_arg {
        int16_t buffer;                   /* an index into the plan's buffers, or -1 for a value */
        int16_t offset_bytes, size_bytes; /* within values */
    } args[LAUNCH_MAX_ARGS];
    unsigned char values[LAUNCH_ARG_BYTES];
};

/* A strided batch of matrices in a buffer. The offset and the strides are in elements. */
struct matrix {
    int buffer;
    enum dtype dtype;
    int64_t offset, batch_stride, row_stride, col_stride;
    bool conj;
    bool is_stored; /* the device keeps what plan_derive_matrix() makes of it, so later jobs get that free */
};

/* Sets the number and the size of the work-groups along the first axis. */
void launch_groups(struct launch *launch, int64_t count, int64_t group_size);

/* A kernel's argument on its way into a launch. A buffer of zero bytes reaches the kernel as a null pointer. */
struct argument {
    int buffer;        /* -1 for a value */
    size_t size_bytes; /* of the value */
    const void *value; /* NULL if it is in `scalar` */
    _Alignas(double) char scalar[DTYPE_MAX_BYTES];
};

#define ARG_BUFFER(index) ((struct argument){.buffer = (index)})
#define ARG_INT(number) ((struct argument){-1, sizeof(int32_t), .value = &(int32_t){(int32_t)(number)}})
#define ARG_LONG(number) ((struct argument){-1, sizeof(int64_t), .value = &(int64_t){(int64_t)(number)}})
#define ARG_VECTOR(lanes) ((struct argument){-1, sizeof(lanes), .value = (lanes)})
struct argument arg_scalar(enum dtype dtype, struct scalar value);

/* MATRIX_PARAMS of kernels/common/types.clh. */
#define MATRIX_ARGS(matrix)                                                                                            \
    ARG_BUFFER((matrix).buffer), ARG_LONG((matrix).offset), ARG_LONG((matrix).batch_stride),                           \
        ARG_LONG((matrix).row_stride), ARG_LONG((matrix).col_stride)

/* Appends arguments, in the kernel's order. */
#define LAUNCH_ARGS(launch, ...)                                                                                       \
    launch_append(launch, (struct argument[]){__VA_ARGS__}, COUNT_OF(((struct argument[]){__VA_ARGS__})))
void launch_append(struct launch *launch, const struct argument *arguments, size_t count);

/* The part of a launch with a row map that makes these rows. False if it makes none of them. */
bool launch_narrow(const struct launch *launch, struct interval rows, struct launch *part);
