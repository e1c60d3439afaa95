/* A plan: the buffers and kernel launches that do a job's work on one device. Plain data; device/ carries it out. */
#pragma once

#include "common/constants.clh"
#include "launch/caps.h"
#include "launch/launch.h"
#include "launch/way.h"

enum buffer_role {
    BUFFER_INPUT,
    BUFFER_OUTPUT,
    BUFFER_UPDATED, /* both input and output */
    BUFFER_SCRATCH, /* uninitialised working memory */
    BUFFER_DERIVED, /* a converted or packed copy of a stored input, which the device caches for later jobs */
    BUFFER_STATUS,  /* two ints, zero before the first launch: see enum plan_status */
    /* These are only in the host's memory, and transfers reach them. */
    BUFFER_STREAMED, /* the blob of an input or an output */
    BUFFER_SPILLED   /* scratch, for a result between steps */
};

enum { LAYOUT_KEY_BYTES = 240 };

/* For ARG_BUFFER(), in place of a buffer's index. The arrivals, on NVIDIA's driver alone, are counters that belong
   to the queue: they are zero before a launch, which must leave them so. The pause, which may arrive as null, is that
   of opencl/pace.h. */
enum { LAUNCH_NO_BUFFER = -2, LAUNCH_ARRIVALS = -3, LAUNCH_PAUSE = -4, LAUNCH_ARRIVAL_COUNT = 1 << 16 };

/* For a buffer that a device keeps up to date row by row: its row r depends on the pitch_bytes of the blob that begin
   at offset_bytes + r * pitch_bytes. In a plain run each byte is a row. Zeroed for any other buffer. */
struct source_rows {
    int64_t offset_bytes, pitch_bytes, count;
};

static inline struct source_rows source_rows_of(struct range range)
{
    return range.run_count == 1 ? (struct source_rows){range.offset_bytes, 1, range.run_bytes}
                                : (struct source_rows){0};
}

/* On a device, every buffer is aligned to at least 128 bytes. */
struct plan_buffer {
    enum buffer_role role;
    int64_t size_bytes;
    int value;                     /* the graph's value that it holds, or is derived from */
    struct range range;            /* which bytes of that value */
    char layout[LAYOUT_KEY_BYTES]; /* the cache key of a derived buffer; otherwise empty */
    struct source_rows rows;
    int64_t coupled_rows;   /* unless zero, rows come in groups of so many, and each depends on its whole group */
    bool rows_are_elements; /* as in a dense conversion, so what is derived from it in turn can have rows too */
    bool may_give_up;       /* the launches that fill this derived buffer may take shortcuts */
    int taken_at;           /* while planning: when this scratch was taken, counting from 1; zero if free */
    bool has_fillers;       /* while planning: earlier launches fill this derived buffer */
};

struct program_spec {
    const char *path;  /* "kernels/portable/naive.cl" */
    bool is_sm90a;     /* its PTX is retargeted after the build */
    char options[320]; /* build options, from a finite set: they never hold a caller's size */
};

/* A zeroed plan is empty. */
struct plan {
    struct plan_buffer *buffers;
    struct program_spec *programs;
    struct launch *launches;
    int buffer_count, program_count, launch_count, slice_count;
    int scratch_taken, derived_count;
    double piece_s;      /* the estimate of the piece of work whose launches are being added */
    unsigned ways;       /* 1 << way for each that was taken */
    bool slice_pending;  /* the next launch begins a slice, before which other jobs may run and this one may stop */
    bool incomplete;     /* planning ran out of memory, or of room in a table */
    struct launch spare; /* a dummy that takes the arguments of a launch which is not added */
};

void plan_release(struct plan *plan);

/* Each of these returns a buffer's index. */
int plan_value_buffer(struct plan *plan, enum buffer_role role, int value, struct range range);
int plan_scratch(struct plan *plan, int64_t size_bytes);
int plan_reusable(struct plan *plan, enum buffer_role role, int64_t size_bytes); /* scratch, or spilled */
int plan_status_buffer(struct plan *plan);

/* Frees for reuse all the scratch that was taken since plan->scratch_taken was `mark`. */
void plan_free_scratch_since(struct plan *plan, int mark);

/* Adds a cacheable buffer whose contents depend only on `layout` and on `source`, which is a stored input or a derived
   buffer. If the plan has too many of those, it is plain scratch. Fill it with plan_launch_filling(). */
int plan_derive(struct plan *plan, int source, int64_t size_bytes, const char *layout, struct source_rows rows);

struct derived_shape {
    int64_t batch, rows, cols, coupled_rows; /* the last as in struct plan_buffer */
};

/*
 * The same for a copy of a batch of matrices, which is scratch unless they are stored. The layout, such as "bf16 in
 * 64-wide panels", is a cache key: it must name all that the contents depend on, other than the matrix.
 * The copy follows appends and overwrites row by row. It is made afresh instead for a batch, if all rows are coupled,
 * or if they do not follow one another in the stored matrix, as in a transpose. So unless all are coupled:
 * - A row's place must not depend on their count. A tile of several rows is fine, if a launch makes whole tiles.
 * - The buffer may hold further rows, where padding would be. Only coupled rows may be affected by them.
 * - Each launch that fills it needs a row_map (launch/launch.h), which a sweep's launches get by themselves.
 */
int plan_derive_matrix(struct plan *plan, const struct matrix *matrix, struct derived_shape shape, int64_t size_bytes,
                       const char *layout_format, ...) __attribute__((format(printf, 5, 6)));

/* Returns the program's index in the plan, adding the program if it is new. */
int plan_program(struct plan *plan, const char *path, const char *options_format, ...)
    __attribute__((format(printf, 3, 4)));

/* For a program that needs Hopper's own instructions: see opencl/sm90a.h. */
void plan_target_sm90a(struct plan *plan, int program);

/* Appends a launch of a single work-item. Launches run in order. The result is never NULL, and lasts until the next. */
struct launch *plan_launch(struct plan *plan, int program, const char *kernel);

/* The same, for a launch that writes only a buffer from plan_derive() and the status. A device that has cached that
   buffer skips the launch. */
struct launch *plan_launch_filling(struct plan *plan, int buffer, int program, const char *kernel);

/* Makes fillers of all launches from the first on, for a buffer that is computed in many steps, with products. Besides
   that buffer and the status, they may write only scratch that no later launch reads. */
void plan_mark_fillers(struct plan *plan, int buffer, int first_launch);

/* Adds up the sizes of the buffers whose roles are in the mask (1 << role). */
int64_t plan_bytes(const struct plan *plan, unsigned roles);
enum { DEVICE_BUFFERS = (1 << BUFFER_STREAMED) - 1, WORKING_BUFFERS = 1 << BUFFER_SCRATCH | 1 << BUFFER_DERIVED };

/* The roles of the buffers for which a task takes memory on the host. */
static inline unsigned plan_roles_in_host(const struct device_caps *caps)
{
    return 1U << BUFFER_STATUS | 1U << BUFFER_SPILLED | (caps->shares_host_memory ? WORKING_BUFFERS : 0);
}

static inline int64_t plan_buffer_device_bytes(const struct plan_buffer *buffer)
{
    return DEVICE_BUFFERS >> buffer->role & 1 ? buffer->size_bytes : 0;
}

/* Whether the device can hold each of the buffers, and all of them at once. */
bool plan_fits(const struct plan *plan, const struct device_caps *caps);
