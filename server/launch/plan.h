/* A plan: the buffers and kernel launches that do a job's work on one device. Plain data; device/ carries it out. */
#pragma once

#include "common/constants.clh"
#include "launch/launch.h"
#include "launch/range.h"
#include "launch/way.h"

enum buffer_role {
    BUFFER_INPUT,
    BUFFER_OUTPUT,
    BUFFER_UPDATED, /* both */
    BUFFER_SCRATCH, /* holds whatever was left there */
    BUFFER_DERIVED, /* a stored input in another type or order, which a device keeps for later jobs */
    BUFFER_STATUS   /* one int, zero before the first launch: see enum plan_status */
};

enum { LAYOUT_KEY_BYTES = 240 };

/* For launch_buffer(), in place of a buffer's index. The arrivals, on NVIDIA's driver alone, are counters that belong
   to the queue: they are zero before a launch, which must leave them so. */
enum { LAUNCH_NO_BUFFER = -2, LAUNCH_ARRIVALS = -3, LAUNCH_ARRIVAL_COUNT = 1 << 16 };

/* On a device it begins on at least 128 bytes. */
struct plan_buffer {
    enum buffer_role role;
    int64_t size_bytes;
    int value;                     /* whose bytes these are, or are derived from */
    struct range range;            /* which of them */
    char layout[LAYOUT_KEY_BYTES]; /* how they were derived; otherwise empty */
    int taken_at;                  /* while planning: the scratch's place in the order of taking, or zero if free */
    bool has_fillers;              /* while planning: earlier launches fill this derived buffer */
};

struct program_spec {
    const char *path;  /* "kernels/portable/naive.cl" */
    bool is_sm90a;     /* its PTX is retargeted after the build */
    char options[256]; /* from a finite set: never a caller's size */
};

struct plan {
    struct plan_buffer *buffers;
    struct program_spec *programs;
    struct launch *launches;
    int buffer_count, program_count, launch_count, slice_count;
    int scratch_taken, derived_count;
    double piece_s; /* the estimate of the piece of work whose launches are being added */
    unsigned ways;  /* 1 << way for each that was taken */
    bool slice_pending;
    bool incomplete;     /* memory, or room in one of the tables, ran out */
    struct launch spare; /* takes the arguments of a launch that is not added */
};

void plan_init(struct plan *plan);
void plan_release(struct plan *plan);

/* The launches that follow form a slice: other jobs may run, and this one may be cancelled, before it. */
void plan_begin_slice(struct plan *plan);

/* Each of these returns a buffer's index. */
int plan_value_buffer(struct plan *plan, enum buffer_role role, int value, struct range range);
int plan_scratch(struct plan *plan, int64_t size_bytes);
int plan_status_buffer(struct plan *plan);

/* Scratch is reused once it is freed: one buffer, or all that were taken since plan->scratch_taken was `mark`. */
void plan_free_scratch(struct plan *plan, int buffer);
void plan_free_scratch_since(struct plan *plan, int mark);

/* A buffer whose contents depend only on those of `source`, a stored input or a derived buffer, and on the layout. It
   is plain scratch if the plan has too many. Fill it with plan_launch_filling(). */
int plan_derive(struct plan *plan, int source, int64_t size_bytes, const char *layout);

/* The same for a batch of rows x cols matrices, rearranged as the layout names: "bf16 in 64-wide panels". The name must
   tell apart all that the contents depend on, other than the matrix itself. It is scratch unless the matrix is stored.
 */
int plan_derive_matrix(struct plan *plan, const struct matrix *matrix, const int64_t extents[3], int64_t size_bytes,
                       const char *layout_format, ...) __attribute__((format(printf, 5, 6)));

/* The index of this program in the plan, adding it if new. */
int plan_program(struct plan *plan, const char *path, const char *options_format, ...)
    __attribute__((format(printf, 3, 4)));

/* For a program that needs Hopper's own instructions: see opencl/sm90a.h. */
void plan_target_sm90a(struct plan *plan, int program);

/* Appends a launch of one group of one item. Never NULL; valid until the next call. Launches run in order. */
struct launch *plan_launch(struct plan *plan, int program, const char *kernel);

/* The same, for a launch that writes only a buffer from plan_derive(), and the status. It is skipped where the device
   has that buffer already. */
struct launch *plan_launch_filling(struct plan *plan, int buffer, int program, const char *kernel);

/* Over the buffers whose roles are in the mask, which has 1 << role for each. */
int64_t plan_bytes(const struct plan *plan, unsigned roles);
enum { ALL_BUFFERS = 0xFF, WORKING_BUFFERS = 1 << BUFFER_SCRATCH | 1 << BUFFER_DERIVED };
