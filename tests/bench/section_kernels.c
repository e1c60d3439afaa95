/* Kernel time through the daemon beside the peer libraries: the table of shapes, then the rows that have targets. */
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "bench/bench.h"
#include "bench/contest.h"
#include "bench/peer_daemon.h"
#include "bench/series.h"

enum { CLBLAST_BUDGET_MS = 500 };
enum side { SIDE_OURS, SIDE_RIVAL, SIDE_CLBLAST, SIDE_COUNT };
enum rival { RIVAL_VENDOR, RIVAL_CLBLAST, RIVAL_MATMUL };

#define MATMUL "/v1/matmul?"
#define EINSUM "/v1/einsum?equation=ij,jk-%3Eik&"

/* The whole table in one mode, with targets for its ratios to the vendor's library. */
static const struct sweep {
    bool on_cpu;
    const char *mode;
    bool with_clblast;
    double mean_target, least_target;
} sweeps[] = {
    {true, "f32", true, 1.0, 0.6},
    {true, "f64", false, 1.0, 0.6},
    {false, "bf16", false, 0.8, 0},
    {false, "f32", true, 0.8, 0},
};

/* Shapes are named as in shapes.tsv where they are in it, and are then measured once for both tables. */
static const struct goal {
    bool on_cpu;
    const char *name, *sizes, *mode;
    double target;
    enum rival rival;
    const char *route;
} goals[] = {
    {true, "square-2048", "2048", "f32", 0.9, RIVAL_VENDOR, MATMUL},
    {true, "square-2047", "2047", "f32", 0.9, RIVAL_VENDOR, MATMUL},
    {true, "odd-2053", "2053x2011x2081", "f32", 0.9, RIVAL_VENDOR, MATMUL},
    {true, "square-2048", "2048", "f64", 0.9, RIVAL_VENDOR, MATMUL},
    {true, "square-2047", "2047", "f64", 0.9, RIVAL_VENDOR, MATMUL},
    {true, "odd-2053", "2053x2011x2081", "f64", 0.9, RIVAL_VENDOR, MATMUL},
    {true, "square-1024", "1024", "c64", 0.7, RIVAL_VENDOR, MATMUL},
    {true, "einsum-1024", "1024", "f32", 0.91, RIVAL_MATMUL, EINSUM},
    {false, "square-4096", "4096", "bf16", 0.95, RIVAL_VENDOR, MATMUL},
    {false, "square-8192", "8192", "bf16", 0.95, RIVAL_VENDOR, MATMUL},
    {false, "square-4096", "4096", "f16", 0.95, RIVAL_VENDOR, MATMUL},
    {false, "square-8192", "8192", "f16", 0.95, RIVAL_VENDOR, MATMUL},
    {false, "square-4096", "4096", "f32", 1.5, RIVAL_VENDOR, MATMUL},
    {false, "square-8192", "8192", "f32", 1.5, RIVAL_VENDOR, MATMUL},
    {false, "square-4096", "4096", "f32:ieee", 0.85, RIVAL_VENDOR, MATMUL},
    {false, "square-8192", "8192", "f32:ieee", 0.85, RIVAL_VENDOR, MATMUL},
    {false, "square-4096", "4096", "f32:tf32", 0.8, RIVAL_VENDOR, MATMUL},
    {false, "square-8192", "8192", "f32:tf32", 0.8, RIVAL_VENDOR, MATMUL},
    {false, "tiled-4096", "4096", "f32", 1.2, RIVAL_CLBLAST, MATMUL "kernel=tiled&"},
    {false, "einsum-4096", "4096", "f32", 0.91, RIVAL_MATMUL, EINSUM},
    {false, "square-4096", "4096", "f64", 0.85, RIVAL_VENDOR, MATMUL},
    {false, "square-8192", "8192", "f64", 0.85, RIVAL_VENDOR, MATMUL},
};

struct result {
    bool is_measured;
    char recipe[64];
    const char *names[SIDE_COUNT];
    double rates[SIDE_COUNT], relative_errors[SIDE_COUNT], time_ms;
};

struct kernels {
    struct bench *bench;
    struct daemon *daemon;
    struct peer *vendor, *clblast;
    const char *unit;
    struct result goal_results[COUNT_OF(goals)];
};

static double ratio_to(const struct result *result, enum side side)
{
    return result->rates[SIDE_OURS] / result->rates[side];
}

static void summarise(struct kernels *kernels, const struct shape *shape, const struct mode *mode,
                      const struct entrant *entrants, struct result *result)
{
    struct bench *bench = kernels->bench;
    result->is_measured = true;
    result->time_ms = entrants[SIDE_OURS].time_ms;
    (void)snprintf(result->recipe, sizeof result->recipe, "%.60s", entrants[SIDE_OURS].peer->description);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        const struct entrant *entrant = &entrants[side];
        result->names[side] = entrant->peer ? entrant->peer->name : "no peer";
        result->rates[side] = gemm_flops(&bench->sample.gemm) / entrant->time_ms / (bench->on_cpu ? 1e6 : 1e9);
        result->relative_errors[side] = entrant->relative_error;
        if (!isnan(entrant->time_ms))
            bench_record(bench,
                         &(struct figure){"kernels", shape->name, mode->name, entrant->peer->name, result->rates[side],
                                          kernels->unit, side == SIDE_OURS ? NAN : ratio_to(result, side),
                                          entrant->relative_error});
        else if (entrant->peer && (side == SIDE_OURS || entrant->failure.code != ERROR_UNSUPPORTED))
            bench_fail(bench, text("%s %s", shape->name, mode->name), entrant->peer->name, &entrant->failure);
    }
}

static void measure(struct kernels *kernels, const struct shape *shape, const struct goal *goal, bool with_clblast,
                    struct result *result)
{
    struct bench *bench = kernels->bench;
    struct mode mode;
    struct error err;
    if (!mode_parse(goal->mode, &mode, &err))
        fail_with("%s", err.detail);
    struct gemm gemm = shape_gemm(shape, &mode);
    if (!sample_prepare(&bench->sample, &gemm, &err))
        fail_with("%s: %s", shape->name, err.detail);
    if (!daemon_is_running(kernels->daemon)) {
        (void)fprintf(stderr, "The daemon has exited. Its log ends:\n%s\n", daemon_log_tail(kernels->daemon));
        kernels->daemon = bench_start_daemon(bench);
    }
    void *mark = arena_mark();
    struct entrant entrants[SIDE_COUNT] = {
        [SIDE_OURS] = {.peer = daemon_peer_open(kernels->daemon, goal->route, shape, &mode)},
        [SIDE_RIVAL] = {.peer = goal->rival == RIVAL_CLBLAST ? kernels->clblast : kernels->vendor},
        [SIDE_CLBLAST] = {.peer = with_clblast ? kernels->clblast : NULL, .budget_ms = CLBLAST_BUDGET_MS}};
    if (goal->rival == RIVAL_MATMUL) {
        entrants[SIDE_RIVAL].peer = daemon_peer_open(kernels->daemon, MATMUL, shape, &mode);
        entrants[SIDE_RIVAL].peer->name = "/v1/matmul";
    }
    contest_run(entrants, SIDE_COUNT, &bench->sample, bench->rounds);
    summarise(kernels, shape, &mode, entrants, result);
    arena_release(mark);
}

static struct shape goal_shape(const struct goal *goal)
{
    struct shape shape;
    struct error err;
    if (!shape_parse(goal->sizes, &shape, &err))
        fail_with("%s", err.detail);
    (void)snprintf(shape.name, sizeof shape.name, "%s", goal->name);
    return shape;
}

static void share_with_goals(struct kernels *kernels, const struct shape *shape, const char *mode,
                             const struct result *result)
{
    for (size_t i = 0; i < COUNT_OF(goals); i++) {
        struct shape own = goal_shape(&goals[i]);
        if (goals[i].rival == RIVAL_VENDOR && strcmp(goals[i].mode, mode) == 0 && !shape->trans_a && !shape->trans_b &&
            memcmp(&own.sizes, &shape->sizes, sizeof own.sizes) == 0)
            kernels->goal_results[i] = *result;
    }
}

static const char *sizes_text(const struct shape *shape)
{
    const struct gemm_shape *sizes = &shape->sizes;
    return text("%s%ld × %ld × %ld%s%s", sizes->batch > 1 ? text("%ld of ", (long)sizes->batch) : "", (long)sizes->m,
                (long)sizes->n, (long)sizes->k, shape->trans_a ? ", aᵀ" : "", shape->trans_b ? ", bᵀ" : "");
}

static void print_sweep_heading(const struct kernels *kernels, const struct sweep *sweep, bool with_clblast)
{
    const char *vendor = kernels->vendor ? kernels->vendor->name : "no peer";
    printf("\n### Shapes in %s, %s\n\n", sweep->mode, kernels->unit);
    printf("| shape | m × n × k | recipe | ms | matmuld | %s | ratio | error | %s's error |%s\n", vendor, vendor,
           with_clblast ? " CLBlast | ratio |" : "");
    printf("|---|---|---|--:|--:|--:|--:|--:|--:|%s\n", with_clblast ? "--:|--:|" : "");
}

static void print_sweep_row(const struct shape *shape, const struct result *result, bool with_clblast)
{
    printf("| %s | %s | %s | %s | %s | %s | %s | %s | %s |", shape->name, sizes_text(shape), result->recipe,
           cell_number(result->time_ms), cell_number(result->rates[SIDE_OURS]), cell_number(result->rates[SIDE_RIVAL]),
           cell_ratio(ratio_to(result, SIDE_RIVAL)), cell_error(result->relative_errors[SIDE_OURS]),
           cell_error(result->relative_errors[SIDE_RIVAL]));
    if (with_clblast)
        printf(" %s | %s |", cell_number(result->rates[SIDE_CLBLAST]), cell_ratio(ratio_to(result, SIDE_CLBLAST)));
    printf("\n");
}

static void print_sweep_summary(const struct kernels *kernels, const struct sweep *sweep, struct series *ratios,
                                bool with_clblast)
{
    bool is_whole = !kernels->bench->rows;
    double mean = series_geometric_mean(&ratios[SIDE_RIVAL]);
    double least = isnan(mean) ? NAN : series_least(&ratios[SIDE_RIVAL]);
    printf("| **geometric mean** | | %s | | | | **%s** | | |%s\n",
           cell_target(mean, is_whole ? sweep->mean_target : 0, false), cell_ratio(mean),
           with_clblast ? text(" | **%s** |", cell_ratio(series_geometric_mean(&ratios[SIDE_CLBLAST]))) : "");
    printf("| **least** | | %s | | | | **%s** | | |%s\n", cell_target(least, is_whole ? sweep->least_target : 0, false),
           cell_ratio(least), with_clblast ? " | |" : "");
}

static void run_sweep(struct kernels *kernels, const struct sweep *sweep)
{
    const struct bench *bench = kernels->bench;
    bool with_clblast = sweep->with_clblast && kernels->clblast;
    struct series *ratios = arena_allocate(SIDE_COUNT * sizeof *ratios);
    for (const struct shape *shape = bench->shapes.at; shape < bench->shapes.at + bench->shapes.count; shape++) {
        if (!bench_wants(bench, shape->name, shape->suits_cpu, true))
            continue;
        if (ratios[SIDE_RIVAL].count == 0)
            print_sweep_heading(kernels, sweep, with_clblast);
        struct result result;
        measure(kernels, shape, &(struct goal){.mode = sweep->mode, .route = MATMUL}, with_clblast, &result);
        share_with_goals(kernels, shape, sweep->mode, &result);
        print_sweep_row(shape, &result, with_clblast);
        series_add(&ratios[SIDE_RIVAL], ratio_to(&result, SIDE_RIVAL));
        series_add(&ratios[SIDE_CLBLAST], ratio_to(&result, SIDE_CLBLAST));
    }
    if (ratios[SIDE_RIVAL].count > 1)
        print_sweep_summary(kernels, sweep, ratios, with_clblast);
}

static void run_goals(struct kernels *kernels)
{
    const struct bench *bench = kernels->bench;
    bool has_heading = false;
    for (size_t i = 0; i < COUNT_OF(goals); i++) {
        const struct goal *goal = &goals[i];
        if (goal->on_cpu != bench->on_cpu || !name_matches(bench->rows, goal->name) ||
            !name_matches(bench->modes, goal->mode))
            continue;
        if (!has_heading)
            printf("\n### Targets, %s\n\n"
                   "| row | mode | recipe | ms | matmuld | peer | its rate | ratio | target | error | its error |\n"
                   "|---|---|---|--:|--:|---|--:|--:|---|--:|--:|\n",
                   kernels->unit);
        has_heading = true;
        struct shape shape = goal_shape(goal);
        struct result *result = &kernels->goal_results[i];
        if (!result->is_measured)
            measure(kernels, &shape, goal, false, result);
        double ratio = ratio_to(result, SIDE_RIVAL);
        printf("| %s | %s | %s | %s | %s | %s | %s | **%s** | %s | %s | %s |\n", goal->name, goal->mode, result->recipe,
               cell_number(result->time_ms), cell_number(result->rates[SIDE_OURS]), result->names[SIDE_RIVAL],
               cell_number(result->rates[SIDE_RIVAL]), cell_ratio(ratio), cell_target(ratio, goal->target, false),
               cell_error(result->relative_errors[SIDE_OURS]), cell_error(result->relative_errors[SIDE_RIVAL]));
    }
}

void run_kernels_section(struct bench *bench)
{
    struct kernels kernels = {
        .bench = bench, .daemon = bench_start_daemon(bench), .unit = bench->on_cpu ? "GFLOP/s" : "TFLOP/s"};
    struct error err;
    kernels.vendor = peer_open_vendor(&bench->handle.caps, &err);
    printf("\nPeer: %s.\n", kernels.vendor ? kernels.vendor->description : text("none (%s)", err.detail));
    if (!bench->skips_clblast) {
        kernels.clblast = clblast_open(&bench->handle, &err);
        printf("Second peer: %s.\n", kernels.clblast ? kernels.clblast->description : text("none (%s)", err.detail));
    }
    for (size_t i = 0; i < COUNT_OF(sweeps); i++) {
        if (sweeps[i].on_cpu == bench->on_cpu && name_matches(bench->modes, sweeps[i].mode))
            run_sweep(&kernels, &sweeps[i]);
    }
    run_goals(&kernels);
    peer_close(kernels.clblast);
    peer_close(kernels.vendor);
}
