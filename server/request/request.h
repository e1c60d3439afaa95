/* A parsed request and the outcome of its job. Neither depends on the format in which it travels. */
#pragma once

#include "graph/graph.h"

enum { JOB_ID_LENGTH = 32 };

enum device_choice { DEVICE_CHOICE_AUTO, DEVICE_CHOICE_GPU, DEVICE_CHOICE_CPU, DEVICE_CHOICE_ID };
enum format { FORMAT_JSON, FORMAT_BASE64, FORMAT_NPY, FORMAT_RAW, FORMAT_NONE, FORMAT_CSV };

/* As in a Python slice: a negative bound counts from the end, and one past either end stops there. */
struct row_range {
    bool is_given;
    int64_t start, stop;
};

/* What to compute, how to run the job, and how to reply. */
struct request {
    struct graph graph;
    struct view out;       /* a view of a shared memory region that receives the last result; may be absent */
    bool is_out_shapeless; /* the caller gave no shape; until lowering, `out` is the bytes available */
    bool reads_out;        /* `out` is also some step's c */
    enum device_choice device_choice;
    int64_t device_id;
    bool async;
    bool is_dry_run, compiles_in_background;
    enum format format;
    double timeout_ms; /* zero for the configured one */
    /* For the routes of stored matrices, which compute nothing. */
    struct view matrix;
    enum dtype matrix_dtype; /* to store it in, if the request names one */
    double matrix_ttl_s;     /* zero if it does not expire */
    struct row_range rows;   /* to fetch */
    struct intervals at;     /* the rows to overwrite */
    /* For the route that makes a region. */
    int64_t region_bytes;
    bool is_region_evictable;
    int region_spare; /* an enum spare_choice */
};

enum phase {
    PHASE_RECEIVE,
    PHASE_QUEUE,
    PHASE_COMPILE,
    PHASE_UPLOAD,
    PHASE_KERNEL,
    PHASE_DOWNLOAD,
    PHASE_TOTAL,
    PHASE_COUNT
};

struct outcome {
    char id[JOB_ID_LENGTH + 1];
    struct view result;  /* row-major, and fills its blob. With `out`, it has no blob */
    struct view indices; /* with top_k */
    enum format format;
    char stored_as[MATRIX_NAME_MAX + 1];
    int device_id;
    enum family family;
    const char *recipe; /* the kernel within the family; a static string */
    bool device_launch;
    double flops; /* a complex operation counts as one */
    double gflops;
    double timings_ms[PHASE_COUNT];
};

/* Looks up stored matrices and shared memory regions, and returns a new reference. Any thread; never blocks. */
struct matrix_source {
    bool (*find)(void *context, const char *name, struct view *view, struct error *err);
    struct blob *(*find_region)(void *context, const char *id, struct error *err);
    void *context;
};

const char *phase_name(enum phase phase); /* "kernel" */

/* Fails with bad_request unless a stored matrix may have this name. */
bool matrix_name_check(const char *name, struct error *err);

/* Whether the format prints each number in decimal, which takes several times its binary size. */
bool format_is_text(enum format format);

/* Fails with bad_request unless the format can hold a result of this type and shape. */
bool format_check(enum format format, const struct view *result, struct error *err);

/* Lowers the steps added since the last call, as graph_lower() does, and checks their operands against `out`. */
bool request_lower_new_steps(struct request *request, struct error *err);

/* The same, and then checks `out` and chooses the graph's outputs, which makes it ready for the engine. */
bool request_lower(struct request *request, struct error *err);

void request_release(struct request *request);
