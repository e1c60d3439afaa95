/* What a caller asked for and what came of it, free of any wire format. */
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

/* A graph, and how its job is to run and reply. */
struct request {
    struct graph graph;
    struct view out;       /* in a region, to receive the last result; or absent */
    bool is_out_shapeless; /* until all is lowered, `out` is then the bytes that the result may take */
    bool reads_out;        /* it is also some step's c */
    enum device_choice device_choice;
    int64_t device_id;
    bool async;
    bool is_dry_run;
    enum format format;
    double timeout_ms; /* zero for the configured one */
    /* For the routes of stored matrices, which compute nothing. */
    struct view matrix;
    enum dtype matrix_dtype; /* to store it in */
    double matrix_ttl_s;     /* zero for a lasting one */
    struct row_range rows;   /* to fetch */
    /* For the route that makes a region. */
    int64_t region_bytes;
    bool is_region_evictable;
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
    struct view result;  /* row-major, filling its blob; with `out`, it has none */
    struct view indices; /* with top_k */
    enum format format;
    char stored_as[MATRIX_NAME_MAX + 1];
    int device_id;
    enum family family;
    const char *recipe; /* the kernel within the family; a static string */
    bool device_launch;
    double flops; /* as graph_operations() counts */
    double gflops;
    double timings_ms[PHASE_COUNT];
};

/* Finds stored matrices and regions, and gives a reference. Any thread; never blocks. */
struct matrix_source {
    bool (*find)(void *context, const char *name, struct view *view, struct error *err);
    void *context;
    struct blob *(*find_region)(void *regions, const char *id, struct error *err);
    void *regions;
};

const char *phase_name(enum phase phase); /* "kernel" */

/* A bad_request unless a stored matrix may have this name. */
bool matrix_name_check(const char *name, struct error *err);

/* Whether each number is printed, which takes several times its bytes. */
bool format_is_text(enum format format);

/* A bad_request unless the format can hold a result of this type and shape. */
bool format_check(enum format format, const struct view *result, struct error *err);

/* As graph_lower(), and checks those steps' operands against `out`. */
bool request_lower_new_steps(struct request *request, struct error *err);

/* The same, and then completes the graph for the engine. */
bool request_lower(struct request *request, struct error *err);

void request_release(struct request *request);
