#include "bench/match.h"

#include <math.h>

#include "base/random.h"
#include "bench/contest.h"
#include "bench/peer_daemon.h"
#include "support/activation.h"

enum { CLBLAST_BUDGET_MS = 500 };

/* Standard deviations of the logarithms: both give values more than 2^38 apart among any few thousand. */
static const double LOG_NORMAL_DEVIATION = 4, LOGIT_DEVIATION = 8;

double ratio_to(const struct result *result, enum side side)
{
    return result->rates[SIDE_OURS] / result->rates[side];
}

struct shape named_shape(const char *name, const char *sizes)
{
    struct shape shape;
    struct error err;
    if (!shape_parse(sizes, &shape, &err))
        fail_with("%s", err.detail);
    (void)snprintf(shape.name, sizeof shape.name, "%s", name);
    return shape;
}

const char *sizes_text(const struct shape *shape)
{
    const struct gemm_shape *sizes = &shape->sizes;
    return text("%s%ld × %ld × %ld%s%s", sizes->batch > 1 ? text("%ld of ", (long)sizes->batch) : "", (long)sizes->m,
                (long)sizes->n, (long)sizes->k, shape->trans_a ? ", aᵀ" : "", shape->trans_b ? ", bᵀ" : "");
}

static float log_normal(double deviation, uint64_t *seed)
{
    double radius = sqrt(-2 * log((1 - random_signed_unit(seed)) / 2));
    return (float)exp(deviation * radius * cos(M_PI * random_signed_unit(seed)));
}

static void draw_log_normal(struct reserve *reserve, double deviation, uint64_t seed)
{
    float *values = reserve->blob->data;
    for (size_t i = 0; i < reserve->blob->size_bytes / sizeof *values; i++)
        values[i] = log_normal(deviation, &seed);
    reserve->filled_bytes = 0;
}

static void normalise_rows(float *values, int64_t rows, int64_t cols)
{
    for (float *row = values; row < values + rows * cols; row += cols) {
        double sum = 0;
        for (int64_t col = 0; col < cols; col++)
            sum += row[col];
        for (int64_t col = 0; col < cols; col++)
            row[col] = (float)(row[col] / sum);
    }
}

static bool prepare_sample(struct sample *sample, const struct match *match, const struct mode *mode, struct error *err)
{
    struct gemm gemm = shape_gemm(match->shape, mode);
    gemm.b.dtype = match->b_dtype ? match->b_dtype : gemm.dtype;
    if (!sample_prepare(sample, &gemm, err))
        return false;
    if (match->values == VALUES_LOG_NORMAL) {
        draw_log_normal(&sample->reserves[0], LOG_NORMAL_DEVIATION, 1);
        draw_log_normal(&sample->reserves[1], LOG_NORMAL_DEVIATION, 2);
    } else if (match->values == VALUES_SOFTMAX) {
        draw_log_normal(&sample->reserves[0], LOGIT_DEVIATION, 1);
        normalise_rows(sample->a->data, gemm.m, gemm.k);
    }
    if (match->values != VALUES_UNIFORM)
        sample_probe(sample);
    for (int i = 0; match->activation && i < sample->probe_count; i++) {
        struct bounded *value = &sample->probes[i].expected.value;
        value->re = (double)exact_activation(match->activation, value->re);
    }
    return true;
}

static struct result summarise(struct kernels *kernels, const struct match *match, const struct entrant *entrants)
{
    struct bench *bench = kernels->bench;
    const char *row = match->shape->name;
    struct result result = {.is_measured = true, .time_ms = entrants[SIDE_OURS].time_ms};
    (void)snprintf(result.recipe, sizeof result.recipe, "%.60s", entrants[SIDE_OURS].peer->description);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        const struct entrant *entrant = &entrants[side];
        result.names[side] = entrant->peer ? entrant->peer->name : "no peer";
        result.rates[side] = gemm_flops(&bench->sample.gemm) / entrant->time_ms / (bench->on_cpu ? 1e6 : 1e9);
        result.relative_errors[side] = entrant->relative_error;
        if (!isnan(entrant->time_ms))
            bench_record(bench, &(struct figure){"kernels", row, match->mode, entrant->peer->name, result.rates[side],
                                                 kernels->unit, side == SIDE_OURS ? NAN : ratio_to(&result, side),
                                                 entrant->relative_error});
        else if (entrant->peer && (side == SIDE_OURS || entrant->failure.code != ERROR_UNSUPPORTED))
            bench_fail(bench, text("%s %s", row, match->mode), entrant->peer->name, &entrant->failure);
    }
    return result;
}

/* A job that names its device waits for the best kernel, where another would take one that is ready. */
static struct peer *open_daemon(const struct kernels *kernels, const char *route, const struct match *match,
                                const struct mode *mode)
{
    return daemon_peer_open(kernels->daemon, text("%sdevice=%d&", route, kernels->bench->device_id), match->shape, mode,
                            !kernels->bench->on_cpu && !kernels->bench->skips_hold);
}

static struct peer *open_rival(const struct kernels *kernels, const struct match *match, const struct mode *mode)
{
    if (match->rival != RIVAL_MATMUL)
        return match->rival == RIVAL_VENDOR ? kernels->vendor : match->rival == RIVAL_CLBLAST ? kernels->clblast : NULL;
    struct peer *peer = open_daemon(kernels, MATMUL, match, mode);
    peer->name = "/v1/matmul";
    return peer;
}

struct result match_run(struct kernels *kernels, const struct match *match)
{
    struct bench *bench = kernels->bench;
    struct mode mode;
    struct error err;
    if (!mode_parse(match->mode, &mode, &err) || !prepare_sample(&bench->sample, match, &mode, &err))
        fail_with("%s: %s", match->shape->name, err.detail);
    if (!daemon_is_running(kernels->daemon)) {
        (void)fprintf(stderr, "The daemon has exited. Its log ends:\n%s\n", daemon_log_tail(kernels->daemon));
        kernels->daemon = bench_start_daemon(bench);
    }
    void *mark = arena_mark();
    const char *route = match->route ? match->route : MATMUL;
    if (match->activation)
        route = text("%sactivation=%s&", route, match->activation);
    struct entrant entrants[SIDE_COUNT] = {
        [SIDE_OURS] = {.peer = open_daemon(kernels, route, match, &mode)},
        [SIDE_RIVAL] = {.peer = open_rival(kernels, match, &mode)},
        [SIDE_CLBLAST] = {.peer = match->with_clblast ? kernels->clblast : NULL, .budget_ms = CLBLAST_BUDGET_MS}};
    contest_run(entrants, SIDE_COUNT, &bench->sample, bench->rounds);
    struct result result = summarise(kernels, match, entrants);
    arena_release(mark);
    return result;
}
